"""The `jaxite` command."""

from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def main() -> None:
    """Who benefits from a treatment, when outcomes are repeated or clustered."""


@app.command()
def demo(
    details: Annotated[
        bool, typer.Option("--details", help="Also print the full summary.")
    ] = False,
) -> None:
    """Analyse a real trial, and say who benefits."""
    from jaxite.cli.demo import run  # Here, so that --help does not wait for JAX.

    typer.echo(run(details))
