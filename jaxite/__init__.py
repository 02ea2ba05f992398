"""Who benefits from a treatment, and which features predict: penalised regression on JAX."""

import ast
import inspect
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

# This is the one list of public names. They load on first use, so that `jaxite.core` needs no
# pandas and `jaxite --help` no JAX.
if TYPE_CHECKING:
    from jaxite import core as core
    from jaxite import plots as plots
    from jaxite.core.causal.ite.settings import EffectFunction as EffectFunction
    from jaxite.errors import ConvergenceWarning as ConvergenceWarning
    from jaxite.errors import DataWarning as DataWarning
    from jaxite.errors import InputError as InputError
    from jaxite.estimators.ate.estimator import ATE as ATE
    from jaxite.estimators.ite.estimator import ITE as ITE
    from jaxite.estimators.nets.group_adaptive import (
        GroupAdaptiveClassifier as GroupAdaptiveClassifier,
    )
    from jaxite.estimators.nets.group_adaptive import GroupAdaptiveCox as GroupAdaptiveCox
    from jaxite.estimators.nets.group_adaptive import (
        GroupAdaptiveRegressor as GroupAdaptiveRegressor,
    )
    from jaxite.estimators.nets.paths import ElasticNetCV as ElasticNetCV
    from jaxite.estimators.nets.paths import ElasticNetPath as ElasticNetPath
    from jaxite.estimators.nets.paths import cv_elastic_net as cv_elastic_net
    from jaxite.estimators.nets.paths import elastic_net_path as elastic_net_path
    from jaxite.files.reading import read_table as read_table
    from jaxite.files.writing import write_table as write_table
    from jaxite.report.write import write_report as write_report
    from jaxite.saving.archive import load as load
    from jaxite.saving.archive import save as save
    from jaxite.simulation.metrics import acc as acc
    from jaxite.simulation.metrics import ape as ape
    from jaxite.simulation.metrics import scc as scc
    from jaxite.simulation.scenarios import simulate as simulate
    from jaxite.study.study import Study as Study
    from jaxite.validation.bootstrap import bootstrap as bootstrap
    from jaxite.validation.intervals import intervals as intervals
    from jaxite.validation.validate import heterogeneity_test as heterogeneity_test
    from jaxite.validation.validate import validate as validate

__version__ = "0.2.0"

_HOMES = {
    alias.asname: f"{statement.module}"
    for statement in ast.walk(ast.parse(inspect.getsource(sys.modules[__name__])))
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
    if alias.asname
}
__all__ = sorted(_HOMES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxite' has no attribute {name!r}")
    if _HOMES[name] == "jaxite":
        return import_module(f"jaxite.{name}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
