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


def _page(model: Any, data: Any, extras: dict[str, Any]) -> Page:
    if isinstance(model, jaxite.ITE | jaxite.ATE | jaxite.SubgroupTree):
        if getattr(model, "facts_", None) is not getattr(data, "facts", False):
            raise jaxite.InputError(
                "The report needs the very Study that this model was fitted to."
            )
        make = average_page if isinstance(model, jaxite.ATE) else individual_page
        return make(model, data, **extras)
    if not hasattr(model, "ridge_coef_") or not isinstance(data, tuple) or len(data) != 2:
        raise jaxite.InputError(
            "write_report takes a fitted ITE, ATE or SubgroupTree with its Study, or a "
            "group-adaptive model with (X, y)."
        )
    from jaxite.report.adaptive import adaptive_page  # It loads much of scikit-learn.

    return adaptive_page(model, *data, **extras)


def write_report(
    path: str | PathLike[str],
    model: Any,
    data: Any,
    *,
    validation: Any = None,
    bootstrap: Any = None,
    intervals: Any = None,
    subgroups: Any = None,
    cuts: Any = None,
    post_treatment: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> list[str]:
    """Write one self-contained HTML page, which holds no row of the data.

    It runs the checks that say how sure the result is, so it takes longer than the fit.

    Args:
        path: The file to write.
        model: A fitted `ITE`, `ATE`, `SubgroupTree` or group-adaptive estimator.
        data: What it was fitted to: the `Study`, or `(X, y)`.
        validation: For all but an `ATE`, what `validate` gave for the same settings and data.
        bootstrap: For a group-adaptive estimator, what `bootstrap` gave, to be shown too.
        intervals: For an `ITE`, what `intervals` gave, to be shown too.
        subgroups: Factors for a forest plot, as `ATE.by_subgroup` takes them.
        cuts: Their cut-points, likewise.
        post_treatment: A column for `ATE.post_treatment`.
        sample_weight: For a group-adaptive estimator, any that it was fitted with.
        offset: Likewise, any offset.

    Returns:
        The page's opening paragraphs, which give the result in plain words.

    Example:
        >>> import tempfile, jaxite
        >>> study = jaxite.simulate().study()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     brief = jaxite.write_report(f"{folder}/page.html", jaxite.ATE().fit(study), study)
        >>> brief[-1]
        'This is an average. It says nothing of whether the effect differs between subjects.'
    """
    extras = dict(
        validation=validation,
        bootstrap=bootstrap,
        intervals=intervals,
        subgroups=subgroups,
        cuts=cuts,
        post_treatment=post_treatment,
        sample_weight=sample_weight,
        offset=offset,
    )
    page = _page(model, data, {name: each for name, each in extras.items() if each is not None})
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    page.sections["Versions and seed"] = [
        f"Written on {date.today()} by jaxite {jaxite.__version__}, with Python "
        f"{platform.python_version()}, {versions}. The seed is {model.seed}."
    ]
    replace_file(path, page.html().encode())
    return page.brief
