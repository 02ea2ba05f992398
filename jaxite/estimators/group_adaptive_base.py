"""What the three group-adaptive estimators share."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from jaxite import core
from jaxite.core.adaptive.fit import TUNINGS
from jaxite.core.runtime.threads import interruptibly
from jaxite.errors import ConvergenceWarning, DataWarning, InputError, warn
from jaxite.estimators.fitting import fitting
from jaxite.estimators.nets.folds import row_folds
from jaxite.estimators.nets.normality import NormalityCheck, check_normality
from jaxite.estimators.nets.summary import summarize
from jaxite.estimators.omitted import refuse_omitted
from jaxite.estimators.padding import pad_regression
from jaxite.estimators.summary import Summary
from jaxite.inputs import matrix
from jaxite.inputs.arguments import check_between, check_choice, check_count
from jaxite.inputs.codata import read_codata
from jaxite.inputs.copies import merge_copies
from jaxite.inputs.responses import Response, read_response
from jaxite.inputs.wild_features import screen, warn_of_wild

PRIORS = {"elastic-net": None, "bridge": core.Bridge(), "spike-and-slab": core.SpikeAndSlab()}


class Training(NamedTuple):
    """The data that a fit used, with copies merged and wild cells filled in."""

    values: np.ndarray
    response: Response
    weights: np.ndarray
    counts: np.ndarray


@dataclass(eq=False, repr=False)
class GroupAdaptive(BaseEstimator):
    """An elastic net whose penalties adapt to what is known about the features.

    It learns ridge penalties by marginal likelihood, gives the elastic net's prior the same
    variances, and fits that elastic net with all penalties times one cross-validated factor. Use
    `GroupAdaptiveRegressor`, `GroupAdaptiveClassifier` or `GroupAdaptiveCox`.

    Args:
        groups: A label for each column; a mapping of labels to lists of columns, which may overlap;
            or a table with one grouping in each column. Names are matched to those of `X`.
        l1_ratio: One is the lasso and zero the ridge.
        shrinkage: How strongly groups are pulled toward a common penalty, as the precision of a
            normal prior on their log ridge penalties. Zero is van de Wiel's method. `"auto"` is
            weak, and lets retuning drop co-data that clearly predict worse than none.
        codata: A number for each column, such as a p-value, or a table of several; gaps allowed.
        unpenalized: The names or places of columns that get no penalty.
        prior: `"elastic-net"`, `"bridge"` or `"spike-and-slab"`; or a `core.Bridge` or
            `core.SpikeAndSlab` with settings of your own.
        tuning: What sets the groups' penalties: `"marginal-likelihood"`, or the gradient of the
            cross-validated loss, `"cv"`.
        retune: Multiply all penalties by a factor chosen by cross-validation.
        aic: Ignore the co-data unless AIC prefers it.
        n_selected: Choose the factor so as to select this many penalised features.
        folds: A count, or a label for each row.
        seed: Decides the folds.

    Attributes:
        coef_, intercept_: The sparse fit, in the data's units.
        ridge_coef_, ridge_intercept_: The group-adaptive ridge fit.
        groups_: The sorted labels, which `ridge_penalties_`, `rates_` and `penalties_` follow.
            Each is also given by column, as `feature_penalties_` and so on.
        group_sizes_, group_shares_: Each group's number of penalised features, and for a listed
            set the share of its members that are columns of `X`.
        uses_codata_: Whether the sparse fit's penalties differ by co-data.
        columns_: The names of the columns of `X`, if it was a table.
        spreads_: The standard deviation of each selected column, and zero for the others.
        feature_limits_: Two rows, of each column's least and greatest plausible value. A new value
            beyond them counts as missing, and gets the column's entry in `feature_means_`.
        n_wild_: How many cells of `X` the fit treated that way.
        factor_: The retuned factor, which `penalties_` includes.
        log_marginal_likelihood_: At the ridge penalties.
        status_: A `jaxite.core.Status`.

    Example:
        >>> import numpy as np, jaxite
        >>> random = np.random.default_rng(0)
        >>> X = random.normal(size=(60, 12))
        >>> y = X[:, :4].sum(axis=1) + random.normal(size=60)
        >>> model = jaxite.GroupAdaptiveRegressor(["known"] * 4 + ["other"] * 8).fit(X, y)
        >>> model.groups_[model.penalties_.argmin()]
        'known'

    References:
        Van Nee, van de Brug and van de Wiel (2021), *Fast marginal likelihood estimation of
        penalties for group-adaptive elastic net*, arXiv:2101.03875.
    """

    groups: Any = None
    l1_ratio: float = 0.5
    shrinkage: float | str = "auto"
    _: KW_ONLY
    codata: Any = None
    unpenalized: Any = None
    prior: Any = "elastic-net"
    tuning: str = "marginal-likelihood"
    retune: bool = True
    aic: bool = False
    n_selected: int | None = None
    folds: Any = 5
    seed: int = 0

    def normality_check(self, X: Any, draws: int = 500) -> NormalityCheck:
        """Compare predictors drawn from the fitted prior with the normal that stood in for it.

        Args:
            X: The features, usually those of the fit.
            draws: How many predictors to draw.

        Returns:
            The `theoretical` and `observed` quantiles of a Q-Q plot, and the `degrees_of_freedom`.
        """
        values, penalized = self._read(X), self.feature_rates_ > 0
        if (wild := self._beyond_limits(values)).any():
            values = np.where(wild, self.feature_means_, values)
        check_count("draws", draws, 1, 100_000)
        prior = _read_prior(self.prior) or float(self.l1_ratio)
        rates, variances = self.feature_rates_[penalized], self.feature_variances_[penalized]
        return check_normality(values[:, penalized], prior, rates, variances, draws, self.seed)

    def summary(self) -> Summary:
        """Return the groups and the selected features, to print in a terminal or a notebook."""
        check_is_fitted(self)
        return summarize(self)

    def _read(self, X: Any, reset: bool = False) -> np.ndarray:
        if not reset:
            check_is_fitted(self)
            X = matrix.in_order(X, self.columns_)
        # Tables get messages that name the cell; arrays get those that scikit-learn's users know.
        checked = X if matrix.is_table(X) else check_array(X, dtype="numeric", estimator=self)
        values, _ = matrix.read_matrix(checked)
        names = matrix.column_names(X)
        # scikit-learn refuses repeated names.
        shown: Any = values if names and len(set(names)) < len(names) else X
        validate_data(self, shown, reset=reset, skip_check_array=True)
        if reset:  # scikit-learn keeps names only if they are text, which gene ids often are not.
            self.columns_ = names
        return values

    def _beyond_limits(self, values: np.ndarray) -> np.ndarray:
        low, high = getattr(self, "feature_limits_", (-np.inf, np.inf))  # Old files have none.
        return (values < low) | (values > high)

    def _predictor(self, X: Any, ridge: bool) -> np.ndarray:
        values = self._read(X)
        coef = self.ridge_coef_ if ridge else self.coef_
        predictor, wild = values @ coef, self._beyond_limits(values) & (coef != 0)
        if len(rows := np.flatnonzero(wild.any(axis=1))):
            warn_of_wild(matrix.in_order(X, self.columns_), values, *np.nonzero(wild))
            predictor[rows] = np.where(wild[rows], self.feature_means_, values[rows]) @ coef
        return predictor + (self.ridge_intercept_ if ridge else self.intercept_)

    def _settings(self) -> dict[str, Any]:
        refuse_omitted(self)
        check_between("l1_ratio", self.l1_ratio, 0, 1)
        check_choice("tuning", self.tuning, TUNINGS)
        if self.shrinkage != "auto":
            check_between("shrinkage, if not 'auto',", self.shrinkage, 0, 1e6)
        prior = _read_prior(self.prior)
        if self.n_selected is not None:
            check_count("n_selected", self.n_selected, 0)
            if prior is not None or self.l1_ratio == 0:
                raise InputError(
                    "n_selected needs the elastic-net prior, with an l1_ratio above zero."
                )
        if self.aic and self.tuning == "cv":
            raise InputError(
                "aic=True compares marginal likelihoods, so it cannot go with tuning='cv'."
            )
        return dict(
            l1_ratio=float(self.l1_ratio),
            shrinkage=None if self.shrinkage == "auto" else float(self.shrinkage),
            prior=prior,
            tuning=self.tuning,
            retune=bool(self.retune),
            aic=bool(self.aic),
            n_selected=self.n_selected,
        )

    def _fit(
        self, X: Any, y: Any, family: str, weights: Any, offset: Any = None, variance: Any = None
    ) -> tuple[core.GroupAdaptiveFit, Training]:
        """Fit, given any known noise `variance`, and store what all families share."""
        settings, values = self._settings(), self._read(X, reset=True)
        matrix.require_aligned(X, y=y, sample_weight=weights, offset=offset, folds=self.folds)
        features = matrix.Features.of(X, values.shape[1], self.unpenalized)
        weights = matrix.read_weights("sample_weight", weights, len(values))
        response = read_response(y, family, weights > 0)
        offset = None if offset is None else matrix.read_vector("offset", offset, len(values))
        outcome = np.column_stack([response.values, *([] if offset is None else [offset])])
        n_samples = int(np.count_nonzero(weights))
        weights, counts = merge_copies(values, outcome, weights)
        screened = screen(values, _witness(response.values, family, offset), weights)
        warn_of_wild(X, values, screened.rows, screened.columns)
        self.feature_means_, self.feature_limits_ = screened.means, screened.limits
        self.n_wild_ = len(screened.rows)
        values = screened.values

        folds, n_folds = np.zeros(len(values), np.int32), 1
        for kind, members in response.needed.items():
            if settings["retune"] and np.count_nonzero(members * weights) == 1:
                reason = f"There is only one row {kind}"
                warn(f"{reason}, so the penalties are not retuned.", DataWarning)
                settings["retune"] = False
        if self.tuning == "cv" or settings["retune"]:
            folds = row_folds(values, response, weights > 0, self.folds, self.seed)
            # Fewer rows than folds then share the usual compiled code.
            asked = min(self.folds, 10) if np.ndim(self.folds) == 0 else 0
            n_folds = max(int(folds.max()) + 1, asked)

        by_row = dict(y=response.values, weights=weights, counts=counts, offset=offset, folds=folds)
        padded = pad_regression(values, by_row, {})
        encoded = read_codata(self.groups, self.codata, features, padded["X"].shape[1])
        with fitting(small_matrices=min(padded["X"].shape) <= 512):
            fit = interruptibly(
                core.fit_group_adaptive,
                codata=encoded.codata,
                family=family,
                unpenalized=features.unpenalized if len(features.unpenalized) else None,
                noise_variance=variance,
                n_folds=n_folds,
                **padded,
                **settings,
            )
            fit = jax.tree.map(np.asarray, fit)
        self._store(fit, features, encoded)
        selected = np.flatnonzero(self.coef_)
        self.n_samples_, self.spreads_ = n_samples, np.zeros(features.count)
        self.spreads_[selected] = values[np.ix_(weights > 0, selected)].std(axis=0)
        return fit, Training(values, response, weights, counts)

    def _store(self, fit: Any, features: matrix.Features, encoded: Any) -> None:
        self.status_ = core.Status(int(fit.status))
        if not np.isfinite(fit.coef).all():
            raise InputError(f"No fit exists: {self.status_.explanation}.")
        self.coef_ = fit.coef[: features.count] + 0.0
        self.ridge_coef_ = fit.ridge_coef[: features.count] + 0.0
        self.intercept_, self.ridge_intercept_ = float(fit.intercept), float(fit.ridge_intercept)
        self.factor_ = float(fit.factor)
        self.log_marginal_likelihood_ = float(fit.log_marginal_likelihood)

        def by_column(values: np.ndarray) -> np.ndarray:
            own = values[np.asarray(encoded.codata.cell)[: features.count]]
            own[features.unpenalized] = 0
            return own

        self.feature_ridge_penalties_ = by_column(fit.cells.ridge_penalties)
        self.feature_rates_ = by_column(fit.cells.rates)
        self.feature_penalties_ = by_column(fit.cells.penalties)
        scaled_noise = fit.noise_variance / fit.response_scale**2
        self.feature_variances_ = by_column(scaled_noise / fit.cells.ridge_penalties)
        self.uses_codata_ = bool(fit.uses_codata) and bool(np.ptp(fit.cells.penalties) > 0)
        self.groups_ = encoded.labels or ["all"]
        self.group_sizes_, self.group_shares_ = encoded.sizes, encoded.shares
        shown = slice(1, 1 + len(encoded.labels)) if encoded.labels else slice(1)
        self.ridge_penalties_ = fit.groups.ridge_penalties[shown].copy()
        self.rates_ = fit.groups.rates[shown].copy()
        self.penalties_ = fit.groups.penalties[shown].copy()

        if self.status_ != core.Status.CONVERGED:
            warn(f"The fit is not to be trusted: {self.status_.explanation}.", ConvergenceWarning)
        selected = np.count_nonzero(self.coef_[features.penalized])
        if self.n_selected not in (None, selected):
            warn(
                f"No penalty selects exactly {self.n_selected} features; this fit has {selected}.",
                DataWarning,
            )


def _witness(y: np.ndarray, family: str, offset: np.ndarray | None) -> np.ndarray | None:
    """Return what can bear out a feature's extreme value. A class or a censored time cannot."""
    if family not in ("gaussian", "poisson"):
        return None
    if offset is None:
        return y
    with np.errstate(over="ignore", invalid="ignore"):
        return y - offset if family == "gaussian" else y * np.exp(-offset)


def _read_prior(prior: Any) -> core.Bridge | core.SpikeAndSlab | None:
    if isinstance(prior, core.Bridge):
        check_between("The bridge's exponent", prior.exponent, 0.05, 1)
        return prior
    if isinstance(prior, core.SpikeAndSlab):
        check_between("The slab's inclusion", prior.inclusion, 1e-9, 1 - 1e-9)
        check_between("The spike's sharpness", prior.sharpness, 1, 1e6)
        return prior
    if prior == "horseshoe":
        raise InputError(
            "The horseshoe has no finite variance, so it cannot be matched to a ridge. "
            "For heavy tails, use prior='bridge' or 'spike-and-slab'."
        )
    check_choice("prior", prior, tuple(PRIORS))
    return PRIORS[prior]
