"""What every command does around its work: shared options, messages, output and the exit code."""

import json
import os
import re
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import Console

from jaxite.cli.cache import tidy_cache
from jaxite.errors import ConvergenceWarning, InputError, visible

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 1, 3, 130
JSON = Parameter(
    "as_json",
    Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool, typer.Option("--json", help="Print one JSON object.", rich_help_panel="Output")
    ],
)
# The library's messages name its arguments. These have flags of another name or form.
REWORDINGS = {
    r"the Study higher_is_better=True or False": "--better higher or --better lower",
    r"propensity=None": "no --propensity",
    r"subject=\['centre', 'id'\]": "--subject centre,id",
    r"Convert the column with pandas.to_datetime and its format, or write": "Write",
    r"encode categories with pandas.get_dummies": "code categories as 0 and 1, or use --ignore",
    r"^X has": "The file has",
    r"^y (must|is)": r"The outcome \1",
    r"which covariates does": "which --covariates does",
    r"(Use|use) jaxite.validate and jaxite.intervals": r"\1 --validate and --intervals",
}


class Result(NamedTuple):
    text: str
    fields: dict[str, Any]


def in_flags(message: str, flags: set[str]) -> str:
    for pattern, replacement in REWORDINGS.items():
        message = re.sub(pattern.replace(" ", r"\s+"), replacement, message)

    def flag(match: re.Match[str]) -> str:
        return (
            f"--{match[1].replace('_', '-')}{' ' * bool(match[2])}"
            if match[1] in flags
            else match[0]
        )

    message = re.sub(r"^([a-z_1]+)()(?= must| lists|, if not)", flag, message)
    return re.sub(r"(?<![\w'])([a-z_1]+)=(?=(['\w]?))", flag, message)


def plain(value: Any) -> Any:
    """Return JSON's types, with tables by row and null for what is not a finite number."""
    if hasattr(value, "index") and getattr(value.index, "nlevels", 1) > 1:
        return {str(name): plain(value.loc[name]) for name in value.index.unique(0)}
    if hasattr(value, "to_dict"):
        value = value.to_dict("index") if hasattr(value, "columns") else value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return [plain(part) for part in value]
    return None if isinstance(value, float) and not abs(value) < float("inf") else value


def paragraphs(sentences: list[str]) -> list[str]:
    return [
        textwrap.fill(visible(each), 98, break_on_hyphens=False, break_long_words=False)
        for each in sentences
    ]


@contextmanager
def working(task: str) -> Iterator[None]:
    """On a terminal, show what is under way."""
    with Console(stderr=True, quiet=not sys.stderr.isatty()).status(task):
        yield


def command(function: Callable[..., Result]) -> Callable[..., None]:
    """Make a command of a function. A dataclass among its parameters gives an option per field."""
    groups, parameters = {}, []
    for name, parameter in signature(function).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
        members = signature(groups[name]).parameters.values() if name in groups else [parameter]
        parameters += [each.replace(kind=Parameter.KEYWORD_ONLY) for each in members]
    flags = {each.name for each in parameters}

    def tell(kind: str, message: object) -> str:
        text = visible(in_flags(" ".join(str(message).splitlines()), flags))
        typer.echo(f"{kind}: {text}", err=True)
        return text

    def run(as_json: bool, **given: Any) -> None:
        if hasattr(sys.stdout, "reconfigure"):  # A terminal may lack a label's characters.
            sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                for name, group in groups.items():
                    given[name] = group(
                        **{each: given.pop(each) for each in signature(group).parameters}
                    )
                result = function(**given)
            except InputError as error:
                result = error
            except KeyboardInterrupt:  # An orderly exit would wait for the compiled call under way.
                sys.stdout.flush()
                os._exit(INTERRUPTED)
        caught = tidy_cache(caught)
        told = [
            tell("Warning", each) for each in dict.fromkeys(str(each.message) for each in caught)
        ]
        if isinstance(result, InputError):
            fields, code = {"error": tell("Error", result)}, BAD_INPUT
        else:
            fields = result.fields
            code = NOT_CONVERGED * any(each.category is ConvergenceWarning for each in caught)
        if as_json:
            typer.echo(
                json.dumps(
                    plain(fields | {"warnings": told}), indent=1, allow_nan=False, default=str
                )
            )
        elif isinstance(result, Result):
            typer.echo(result.text)
        raise typer.Exit(code)

    run.__name__, run.__doc__ = function.__name__, function.__doc__
    run.__signature__ = Signature([*parameters, JSON])  # pyright: ignore[reportFunctionMemberAccess]
    run.__annotations__ = {each.name: each.annotation for each in [*parameters, JSON]}
    return run
