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
from typing import Any, NamedTuple

import typer
from rich.console import Console

from jaxite.cli.cache import tidy_cache
from jaxite.errors import ConvergenceWarning, InputError, visible

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 1, 3, 130
FITTING = "Fitting; the first run on data of this size also compiles"
AS_JSON = typer.Option(False, "--json", help="Print one JSON object.", rich_help_panel="Output")
# The library's messages name its arguments. These have flags of another name or form.
REWORDINGS = {
    r"the Study higher_is_better=True or False": "--better higher or --better lower",
    r"propensity=None": "no --propensity",
    r"subject=\['centre', 'id'\]": "--subject centre,id",
    r"Convert the column with pandas.to_datetime and its format, or write": "Write",
    r"normalize='log-cpm'": "--normalize log-cpm",
    r"encode categories with pandas.get_dummies": "code categories as 0 and 1, or use --ignore",
    r"^X has": "The file has",
    r"^y (must|is)": r"The outcome \1",
    r"which covariates does": "which --covariates does",
    r"(Use|use) jaxite.validate and jaxite.intervals": r"\1 --validate and --intervals",
}


class Result(NamedTuple):
    text: str
    fields: dict[str, Any]

    @staticmethod
    def of(summaries: list[str], sentences: list[str], fields: dict[str, Any]) -> Result:
        """Show the summaries as they are, and then each sentence as a paragraph."""
        wrapper = textwrap.TextWrapper(98, break_on_hyphens=False, break_long_words=False)
        paragraphs = [wrapper.fill(visible(each)) for each in sentences]
        return Result("\n\n".join(summaries + paragraphs), fields)


def in_flags(message: str, flags: set[str]) -> str:
    for pattern, replacement in REWORDINGS.items():
        message = re.sub(pattern.replace(" ", r"\s+"), replacement, message)

    def flag(match: re.Match[str]) -> str:
        if match[1] not in flags:
            return match[0]
        return "--" + match[1].replace("_", "-") + (" " if match[2] else "")

    message = re.sub(r"^([a-z_1]+)()(?= must| lists|, if not)", flag, message)
    return re.sub(r"(?<![\w'])([a-z_1]+)=(?=(['\w]?))", flag, message)


def _json_types(value: Any) -> Any:
    """Return JSON's types, with tables by row and null for what is not a finite number."""
    if hasattr(value, "index") and getattr(value.index, "nlevels", 1) > 1:
        return {str(name): _json_types(value.loc[name]) for name in value.index.unique(0)}
    if hasattr(value, "to_dict"):
        value = value.to_dict("index") if hasattr(value, "columns") else value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _json_types(part) for name, part in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return [_json_types(part) for part in value]
    return None if isinstance(value, float) and not abs(value) < float("inf") else value


@contextmanager
def working(activity: str) -> Iterator[None]:
    """On a terminal, show what is under way."""
    with Console(stderr=True, quiet=not sys.stderr.isatty()).status(activity):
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
    parameters += [Parameter("as_json", Parameter.KEYWORD_ONLY, default=AS_JSON, annotation=bool)]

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
                    own = {each: given.pop(each) for each in signature(group).parameters}
                    given[name] = group(**own)
                result = function(**given)
            except InputError as error:
                result = error
            except KeyboardInterrupt:  # An orderly exit would wait for the compiled call under way.
                sys.stdout.flush()
                os._exit(INTERRUPTED)
        caught = tidy_cache(caught)
        messages = dict.fromkeys(str(each.message) for each in caught)
        told = [tell("Warning", each) for each in messages]
        if isinstance(result, InputError):
            fields, code = {"error": tell("Error", result)}, BAD_INPUT
        else:
            fields = result.fields
            code = NOT_CONVERGED * any(each.category is ConvergenceWarning for each in caught)
        if as_json:
            content = _json_types(fields | {"warnings": told})
            typer.echo(json.dumps(content, indent=1, allow_nan=False, default=str))
        elif isinstance(result, Result):
            typer.echo(result.text)
        raise typer.Exit(code)

    run.__name__, run.__doc__ = function.__name__, function.__doc__
    run.__signature__ = Signature(parameters)  # pyright: ignore[reportFunctionMemberAccess]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
