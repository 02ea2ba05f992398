"""Who benefits from a treatment, and which features predict: penalised regression on JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
    from jaxite.estimators.tree.estimator import SubgroupTree as SubgroupTree
    from jaxite.files.omics import read_features as read_features
    from jaxite.files.omics import read_gmt as read_gmt
    from jaxite.files.reading import read_table as read_table
    from jaxite.files.writing import write_figure as write_figure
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
    from jaxite.validation.heterogeneity import heterogeneity as heterogeneity
    from jaxite.validation.heterogeneity import heterogeneity_test as heterogeneity_test
    from jaxite.validation.intervals import intervals as intervals
    from jaxite.validation.validate import validate as validate

__version__ = "0.2.0"

# Names load on first use, so that `jaxite.core` needs no pandas and `jaxite --help` no JAX.
_HOMES = {
    "ATE": "estimators.ate.estimator",
    "ConvergenceWarning": "errors",
    "DataWarning": "errors",
    "EffectFunction": "core.causal.ite.settings",
    "ElasticNetCV": "estimators.nets.paths",
    "ElasticNetPath": "estimators.nets.paths",
    "GroupAdaptiveClassifier": "estimators.nets.group_adaptive",
    "GroupAdaptiveCox": "estimators.nets.group_adaptive",
    "GroupAdaptiveRegressor": "estimators.nets.group_adaptive",
    "ITE": "estimators.ite.estimator",
    "InputError": "errors",
    "Study": "study.study",
    "SubgroupTree": "estimators.tree.estimator",
    "acc": "simulation.metrics",
    "ape": "simulation.metrics",
    "bootstrap": "validation.bootstrap",
    "cv_elastic_net": "estimators.nets.paths",
    "elastic_net_path": "estimators.nets.paths",
    "heterogeneity": "validation.heterogeneity",
    "heterogeneity_test": "validation.heterogeneity",
    "intervals": "validation.intervals",
    "load": "saving.archive",
    "read_features": "files.omics",
    "read_gmt": "files.omics",
    "read_table": "files.reading",
    "save": "saving.archive",
    "scc": "simulation.metrics",
    "simulate": "simulation.scenarios",
    "validate": "validation.validate",
    "write_figure": "files.writing",
    "write_report": "report.write",
    "write_table": "files.writing",
}
__all__ = [*_HOMES, "core", "plots"]  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name in ("core", "plots"):
        return import_module(f"jaxite.{name}")
    if name in _HOMES:
        return getattr(import_module(f"jaxite.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxite' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
