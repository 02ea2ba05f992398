"""The `jaxite` command."""

import os
from typing import Annotated

import typer
from platformdirs import user_cache_path

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def main() -> None:
    """Who benefits from a treatment, when outcomes are repeated or clustered."""
    # JAX reads these when it loads, which is later. A second run then compiles nothing.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("jaxite") / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


@app.command()
def demo(
    details: Annotated[
        bool, typer.Option("--details", help="Also print the full summary.")
    ] = False,
) -> None:
    """Analyse a real trial, and say who benefits."""
    from jaxite.cli.demo import run  # Here, so that --help does not wait for JAX.

    typer.echo(run(details))
