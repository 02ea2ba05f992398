"""The `jaxite` command. Its parts load JAX only when they run, so that help is instant."""

import atexit
import gc

import typer

from jaxite.cli.adaptive_net import adaptive_net
from jaxite.cli.cache import use_cache
from jaxite.cli.command import command
from jaxite.cli.demo import demo
from jaxite.cli.effects import ate, ite
from jaxite.cli.predict import predict
from jaxite.cli.subgroups import tree

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # Those can print the data.
    epilog="Exit codes: 0 done, 1 bad input, 2 wrong usage, 3 a fit did not converge.",
)


@app.callback()
def main() -> None:
    """Who benefits from a treatment, and which features predict."""
    use_cache()
    gc.set_threshold(100_000)  # Loading and tracing make many objects, and little garbage.
    atexit.register(gc.freeze)  # Nor need they be searched for any on the way out.


for function in demo, ite, tree, ate, adaptive_net, predict:
    app.command(no_args_is_help=function is not demo)(command(function))
