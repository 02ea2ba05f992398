"""The mathematics: pure functions from arrays to pytrees, for `jit`, `vmap` and `grad`.

Results follow the dtype of the inputs, and nothing here changes JAX's settings.
"""

from jaxite.core.arrays import StudyArrays
from jaxite.core.design import Design, make_design
from jaxite.core.folds import deal_folds
from jaxite.core.gls.covariance import Covariance, gls_loss
from jaxite.core.gls.estimation import estimate_covariance
from jaxite.core.gls.layout import Layout
from jaxite.core.gls.regression import Columns, gls, gls_design
from jaxite.core.ite.fit import ITEFit, fit_ite
from jaxite.core.losses import GramLoss, RowLoss
from jaxite.core.penalties import ElasticNet, GroupLasso, Penalty
from jaxite.core.regression import (
    CrossValidation,
    Fit,
    Path,
    cv_elastic_net,
    elastic_net,
    elastic_net_path,
)
from jaxite.core.solver.path import Solver, solve_path
from jaxite.core.solver.problem import Solution
from jaxite.core.status import Status

__all__ = [
    "Columns",
    "Covariance",
    "CrossValidation",
    "Design",
    "ElasticNet",
    "Fit",
    "GramLoss",
    "GroupLasso",
    "ITEFit",
    "Layout",
    "Path",
    "Penalty",
    "RowLoss",
    "Solution",
    "Solver",
    "Status",
    "StudyArrays",
    "cv_elastic_net",
    "deal_folds",
    "elastic_net",
    "elastic_net_path",
    "estimate_covariance",
    "fit_ite",
    "gls",
    "gls_design",
    "gls_loss",
    "make_design",
    "solve_path",
]
