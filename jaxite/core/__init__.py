"""The mathematics: pure functions from arrays to pytrees, for `jit`, `vmap` and `grad`.

Results follow the dtype of the inputs, and nothing here changes JAX's settings.
"""

from jaxite.core.adaptive.codata import CoData, Grouping, Smooth
from jaxite.core.adaptive.evidence import log_marginal_likelihood
from jaxite.core.adaptive.fit import GroupAdaptiveFit, fit_group_adaptive
from jaxite.core.adaptive.priors import (
    Bridge,
    SpikeAndSlab,
    penalty_from_rate,
    prior_variance,
    rate_from_variance,
)
from jaxite.core.adaptive.projection import project
from jaxite.core.adaptive.stacked import StackedFit, fit_stacked
from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ate.fit import ATEFit, fit_ate
from jaxite.core.causal.ite.fit import ITEFit, fit_ite
from jaxite.core.causal.ite.method import Estimate, Method
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import EffectFunction
from jaxite.core.causal.scores import aipw_scores
from jaxite.core.linear.design import Design, make_design
from jaxite.core.linear.elastic_net import (
    CrossValidation,
    Fit,
    cv_elastic_net,
    elastic_net,
    elastic_net_path,
)
from jaxite.core.linear.tuner import Path
from jaxite.core.mixed.covariance import Covariance, gls_loss
from jaxite.core.mixed.gls import Columns, gls, gls_design
from jaxite.core.mixed.layout import Layout
from jaxite.core.mixed.structures import CovarianceStructure, estimate_covariance
from jaxite.core.objectives.family import Family
from jaxite.core.objectives.fusion import FusedLasso
from jaxite.core.objectives.losses import GramLoss, RowLoss
from jaxite.core.objectives.penalties import ElasticNet, GroupLasso, Penalty
from jaxite.core.objectives.survival import log_baseline_hazard
from jaxite.core.resampling.draws import bootstrap_weights, fold_weights, split_weights
from jaxite.core.resampling.folds import deal_folds
from jaxite.core.resampling.replicates import failed_replicates, map_replicates
from jaxite.core.runtime.status import Status
from jaxite.core.solver.path import Solver, solve_path
from jaxite.core.solver.problem import Solution

__all__ = [
    "ATEFit",
    "Bridge",
    "CoData",
    "Columns",
    "Covariance",
    "CovarianceStructure",
    "CrossValidation",
    "Design",
    "EffectFunction",
    "ElasticNet",
    "Estimate",
    "Family",
    "Fit",
    "FusedLasso",
    "GramLoss",
    "GroupAdaptiveFit",
    "GroupLasso",
    "Grouping",
    "ITEFit",
    "Layout",
    "Method",
    "Path",
    "Penalty",
    "RowLoss",
    "Sample",
    "Smooth",
    "Solution",
    "Solver",
    "SpikeAndSlab",
    "StackedFit",
    "Status",
    "StudyArrays",
    "aipw_scores",
    "bootstrap_weights",
    "cv_elastic_net",
    "deal_folds",
    "elastic_net",
    "elastic_net_path",
    "estimate_covariance",
    "failed_replicates",
    "fit_ate",
    "fit_group_adaptive",
    "fit_ite",
    "fit_stacked",
    "fold_weights",
    "gls",
    "gls_design",
    "gls_loss",
    "log_baseline_hazard",
    "log_marginal_likelihood",
    "make_design",
    "map_replicates",
    "penalty_from_rate",
    "prior_variance",
    "project",
    "rate_from_variance",
    "solve_path",
    "split_weights",
]
