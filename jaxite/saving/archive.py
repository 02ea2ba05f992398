"""A saved model's file: a ZIP of `model.json` and arrays in NumPy's format."""

import io
import json
from os import PathLike
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from jaxite import __version__
from jaxite.errors import InputError
from jaxite.files.writing import replace_file
from jaxite.saving.migrations import VERSION, migrate
from jaxite.saving.models import describe, rebuild

FORMAT = "jaxite-model"
LARGEST_CONTENT = 2**33


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model to a file that holds no code and no row of the data.

    Args:
        model: An `ITE`, an `ATE`, a group-adaptive estimator, an `ElasticNetPath` or an
            `ElasticNetCV`.
        path: The file. Any that is there is replaced atomically.

    Raises:
        InputError: If the model is not fitted, or its effect is a function or a regressor.

    Example:
        >>> import os, tempfile, jaxite
        >>> ite = jaxite.ITE().fit(jaxite.simulate().study())
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     jaxite.save(ite, f"{folder}/trial.jaxite")
        ...     os.listdir(folder)
        ['trial.jaxite']
    """
    arrays: list[np.ndarray] = []
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    members = {"model.json": json.dumps(header | describe(model, arrays), allow_nan=False).encode()}
    for place, array in enumerate(arrays):
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        members[f"arrays/{place}.npy"] = content.getvalue()
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(ZipInfo(name), member, ZIP_DEFLATED)
    replace_file(path, packed.getvalue())


def _read(archive: ZipFile) -> Any:
    if sum(member.file_size for member in archive.infolist()) > LARGEST_CONTENT:
        raise InputError(f"it unpacks to more than the limit of {LARGEST_CONTENT // 2**30} GiB")
    description = json.loads(archive.read("model.json"))
    if description["format"] != FORMAT:
        raise ValueError("it is in another format")
    if description["version"] > VERSION:
        raise InputError(
            f"it has format version {description['version']}, but jaxite {__version__} reads up to "
            f"{VERSION}. Upgrade jaxite"
        )
    count = sum(name.startswith("arrays/") for name in archive.namelist())
    members = (io.BytesIO(archive.read(f"arrays/{place}.npy")) for place in range(count))
    arrays = [np.load(member, allow_pickle=False) for member in members]
    return rebuild(migrate(description), arrays)


def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run as code.

    Args:
        path: A file from this release or an earlier one.

    Returns:
        The fitted model, without its values by subject or row, and without any learners.

    Raises:
        InputError: If the file is missing, damaged or of a newer format.

    Example:
        >>> import tempfile, jaxite
        >>> ite = jaxite.ITE().fit(jaxite.simulate().study())
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     jaxite.save(ite, f"{folder}/trial.jaxite")
        ...     jaxite.load(f"{folder}/trial.jaxite").coef_.equals(ite.coef_)
        True
    """
    try:
        with ZipFile(path) as archive:
            return _read(archive)
    except (InputError, FileNotFoundError, IsADirectoryError, PermissionError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"Cannot load {str(path)!r}: {reason}.") from error
    except Exception as error:  # Damage can surface in the archive, the JSON or any record.
        reason = f"it is damaged, or is not a saved jaxite model ({error!r:.200})"
        raise InputError(f"Cannot load {str(path)!r}: {reason}.") from error
