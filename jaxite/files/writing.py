"""Files that are replaced whole or not at all, and tables that a spreadsheet reads as data."""

import io
import os
import re
import secrets
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from jaxite.errors import InputError, visible

_FORMULA = re.compile(r"\s*([=@]|[-+](?![\d.]*$))")


def replace_file(path: str | PathLike[str], content: bytes) -> None:
    target = Path(path).resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {str(path)!r}: it is not a file.")
        mode = target.stat().st_mode & 0o777 if target.exists() else 0o666
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_figure(ax: Any, path: str | PathLike[str]) -> None:
    """Write a figure, whole or not at all, in the format that the name ends with.

    Args:
        ax: The axes that a function of `jaxite.plots` returned.
        path: The file to write, such as `"forest.pdf"`.

    Example:
        >>> import tempfile, pandas as pd, jaxite
        >>> ax = jaxite.plots.estimates(pd.DataFrame({"estimate": [1], "low": [0], "high": [2]}))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     jaxite.write_figure(ax, f"{folder}/effect.pdf")
    """
    ax.figure.savefig(content := io.BytesIO(), format=Path(path).suffix[1:].lower(), dpi=300)
    replace_file(path, content.getvalue())


def _inert(cell: Any) -> Any:
    return "'" * bool(_FORMULA.match(cell)) + visible(cell) if isinstance(cell, str) else cell


def write_table(table: pd.DataFrame, path: str | PathLike[str] | None = None) -> str:
    """Write a table as CSV that a spreadsheet reads as data.

    Text that it would run as a formula gets a leading apostrophe.

    Args:
        table: A pandas DataFrame. Its index is left out.
        path: A file, which is replaced whole or not at all. By default none is written.

    Returns:
        The CSV text.

    Example:
        >>> import pandas as pd, jaxite
        >>> jaxite.write_table(pd.DataFrame({"arm": ["=1+1", "-1"]})).split()
        ['arm', "'=1+1", '-1']
    """
    cells = table.apply(lambda each: each if each.dtype.kind in "biuf" else each.map(_inert))
    text = cells.to_csv(index=False, header=list(map(_inert, table.columns)), lineterminator="\n")
    if path is not None:
        # Excel takes a file with no byte-order mark to be in the local code page.
        replace_file(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))
    return text
