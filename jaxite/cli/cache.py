"""Looking after the folder in which JAX keeps the command's compiled code.

JAX never replaces an entry that it cannot read, and its own size limit needs another package.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from warnings import WarningMessage

from platformdirs import user_cache_path

SETTING = "JAX_COMPILATION_CACHE_DIR"
LARGEST_CACHE = 2**28
DAMAGED = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '(.+?)': ")


def _own_folder() -> Path:
    return user_cache_path("jaxite") / "compiled"


def use_cache() -> None:
    """JAX reads these when it loads, which is later. A second run then compiles nothing."""
    os.environ.setdefault(SETTING, str(_own_folder()))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _prune(folder: Path, damaged: tuple[str, ...]) -> None:
    """Delete the damaged entries, and the least recently used of those beyond the limit."""
    entries = []
    for path in folder.glob("*-cache"):
        with suppress(OSError):  # Another run may be pruning too, or the folder be read-only.
            if path.name.startswith(damaged):
                path.unlink()
            else:
                about = path.stat()
                entries.append((max(about.st_atime, about.st_mtime), about.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > LARGEST_CACHE:
            with suppress(OSError):
                path.unlink()


def tidy_cache(caught: list[WarningMessage]) -> list[WarningMessage]:
    """Return the warnings that are not about damaged entries, which the next run writes anew.

    A folder that the user chose may serve other programs, so it is left alone.
    """
    if Path(os.environ.get(SETTING, "")) != _own_folder():
        return caught
    matches = [DAMAGED.match(str(each.message)) for each in caught]
    # JAX names the function but not the entry, so all of that function's entries go.
    _prune(_own_folder(), tuple(f"{match[1]}-" for match in matches if match))
    return [each for each, match in zip(caught, matches, strict=True) if not match]
