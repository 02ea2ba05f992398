"""Choosing a model's page, and signing it."""

import platform
from datetime import date
from importlib.metadata import version
from os import PathLike
from typing import Any

import jaxite
from jaxite.files.writing import replace_file
from jaxite.report.average import average_page
from jaxite.report.individual import individual_page
from jaxite.report.page import Page

LIBRARIES = "jax", "numpy", "pandas", "scikit-learn"


def _page(model: Any, data: Any, results: dict[str, Any]) -> Page:
    if isinstance(model, jaxite.ITE | jaxite.ATE):
        if getattr(model, "facts_", None) is not getattr(data, "facts", False):
            raise jaxite.InputError(
                "The report needs the very Study that this model was fitted to."
            )
        make = individual_page if isinstance(model, jaxite.ITE) else average_page
        return make(model, data, **results)
    if not hasattr(model, "ridge_coef_") or not isinstance(data, tuple) or len(data) != 2:
        raise jaxite.InputError(
            "write_report takes a fitted ITE or ATE with its Study, or a group-adaptive model "
            "with (X, y)."
        )
    from jaxite.report.adaptive import adaptive_page  # It loads much of scikit-learn.

    return adaptive_page(model, *data, **results)


def write_report(path: str | PathLike[str], model: Any, data: Any, **results: Any) -> list[str]:
    """Write one self-contained HTML page, which holds no row of the data. Return its opening lines.

    It runs the checks that say how sure the result is, so it takes longer than the fit.

    Args:
        model: A fitted `ITE`, `ATE` or group-adaptive estimator.
        data: What it was fitted to: the `Study`, or `(X, y)`.
        results: For an `ITE`, `validation=` and `intervals=` that you have already, of
            the same settings and study. For an `ATE`, `subgroups=`, a list of covariates. For a
            group-adaptive model, any `sample_weight=` and `offset=` that it was fitted with.
    """
    page = _page(model, data, results)
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    page.sections["Versions and seed"] = [
        f"Written on {date.today()} by jaxite {jaxite.__version__}, with Python "
        f"{platform.python_version()}, {versions}. The seed is {model.seed}."
    ]
    replace_file(path, page.html().encode())
    return page.brief
