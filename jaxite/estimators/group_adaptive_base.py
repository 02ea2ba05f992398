"""What the three group-adaptive estimators share."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from jaxite import core
from jaxite.errors import ConvergenceWarning, DataWarning, InputError, examples, warn
from jaxite.estimators.fitting import fitting
from jaxite.estimators.nets import method
from jaxite.estimators.nets.categories import find_categories, read_terms, term_names
from jaxite.estimators.nets.folds import row_folds
from jaxite.estimators.nets.normality import NormalityCheck, check_normality
from jaxite.estimators.nets.sources import describe_sources
from jaxite.estimators.nets.summary import summarize
from jaxite.estimators.omitted import refuse_omitted
from jaxite.estimators.padding import pad_regression
from jaxite.estimators.summary import Summary
from jaxite.inputs import matrix
from jaxite.inputs.arguments import check_choice, check_count
from jaxite.inputs.codata import EncodedCoData, read_codata
from jaxite.inputs.copies import merge_copies
from jaxite.inputs.counts import NORMALIZATIONS, log_counts_per_million, look_like_counts
from jaxite.inputs.responses import Response, read_response
from jaxite.inputs.wild_features import screen, warn_of_wild


class Training(NamedTuple):
    """The data that a fit used, with copies merged and wild cells filled in."""

    values: np.ndarray
    response: Response
    weights: np.ndarray
    counts: np.ndarray


@dataclass(eq=False, repr=False)
class GroupAdaptive(BaseEstimator):
    """A penalised regression whose penalties adapt to what is known about the features.

    It learns from the co-data how large each coefficient is likely to be, by marginal likelihood.
    By default it then stacks ridges and elastic nets, with those penalties and without, by how well
    they predict held-out samples. With a number for `l1_ratio`, or any of the settings marked
    *single*, it fits van de Wiel's one elastic net instead. Use `GroupAdaptiveRegressor`,
    `GroupAdaptiveClassifier` or `GroupAdaptiveCox`.

    Args:
        groups: A label for each column; a mapping of labels to lists of columns, which may overlap,
            as `read_gmt` gives; a table with one grouping in each column; or a list of such
            mappings and tables. Names are matched to those of `X`.
        l1_ratio: `"auto"` stacks. For a single net, one is the lasso and zero the ridge.
        shrinkage: Single. How strongly groups are pulled toward a common penalty, as the precision
            of a normal prior on their log ridge penalties. Zero is van de Wiel's method. `"auto"`
            is weak, and lets retuning drop co-data that clearly predict worse than none.
        codata: A number for each column, such as a p-value, or a table of several; gaps allowed.
        unpenalized: The names or places of columns that get no penalty. They may be categories.
        normalize: `"log-cpm"` turns the other columns' counts into log counts per million.
        n_selected: Keep this many penalised features.
        prior: Single. `"elastic-net"`, `"bridge"` or `"spike-and-slab"`; or a `core.Bridge` or
            `core.SpikeAndSlab` with settings of your own.
        tuning: Single. What sets the groups' penalties: `"marginal-likelihood"`, or the gradient of
            the cross-validated loss, `"cv"`.
        retune: Single. Multiply all penalties by a factor chosen by cross-validation.
        one_stderr: Single. Take the largest factor within a standard error of the best.
        relax: Single. Blend in the unpenalised fit of the selected features, as far as that helps.
        aic: Single. Ignore the co-data unless AIC prefers it.
        folds: A count, or a label for each row.
        seed: Decides the folds.

    Attributes:
        coef_, intercept_: The fit, in the data's units, with a coefficient for each of `terms_`.
        ridge_coef_, ridge_intercept_: The group-adaptive ridge fit.
        stack_: The weights of the stack's members, as a table; None for a single net.
        sources_: A table of what each source of co-data contributed.
        groups_: The sorted labels, which `ridge_penalties_`, `rates_` and `penalties_` follow.
            Each is also given by term, as `feature_penalties_` and so on.
        group_sizes_, group_shares_: Each group's number of penalised features, and for a listed
            set the share of its members that are columns of `X`.
        uses_codata_: Whether the fit's penalties differ by co-data.
        columns_: The names of the columns of `X`, if it was a table.
        terms_: The same, but a category has an indicator for each level after its first. One
            takes its place, and the others come last.
        spreads_: The standard deviation of each term in the fit, and zero for the others.
        feature_limits_: Two rows, of each term's least and greatest plausible value. A new value
            beyond them counts as missing, and gets the term's entry in `feature_means_`.
        n_missing_, n_wild_: How many cells of `X` were missing, and how many were treated so.
        factor_: A single net's retuned factor, which `penalties_` includes.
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
    l1_ratio: float | str = "auto"
    shrinkage: float | str = "auto"
    _: KW_ONLY
    codata: Any = None
    unpenalized: Any = None
    normalize: str | None = None
    prior: Any = "elastic-net"
    tuning: str = "marginal-likelihood"
    retune: bool = True
    one_stderr: bool = False
    relax: bool = False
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
        values = self._filled(values, self._beyond_limits(values))
        check_count("draws", draws, 1, 100_000)
        settings = method.single_settings(self) or method.SINGLE
        prior: Any = 0.0 if self.stack_ is not None else settings["prior"] or settings["l1_ratio"]
        rates, variances = self.feature_rates_[penalized], self.feature_variances_[penalized]
        return check_normality(values[:, penalized], prior, rates, variances, draws, self.seed)

    def summary(self) -> Summary:
        """Return what the co-data did and the strongest features, for a terminal or a notebook."""
        check_is_fitted(self)
        return summarize(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """Tables get messages that name the cell; arrays get those of scikit-learn."""
        names, gaps = matrix.column_names(X), "allow-nan"
        options: Any = dict(dtype="numeric", ensure_all_finite=gaps, estimator=self)
        checked = check_array(X, **options) if names is None else X
        # scikit-learn refuses repeated names.
        shown: Any = np.empty((1, len(names))) if names and len(set(names)) < len(names) else X
        validate_data(self, shown, reset=reset, skip_check_array=True)
        return checked

    def _terms(self, X: Any, penalized: np.ndarray) -> np.ndarray:
        values = read_terms(X, self.categories_)
        return log_counts_per_million(values, penalized) if self.normalize else values

    def _read(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._checked(matrix.in_order(X, self.columns_), reset=False)
        return self._terms(X, np.flatnonzero(self.feature_ridge_penalties_))

    def _beyond_limits(self, values: np.ndarray) -> np.ndarray:
        low, high = getattr(self, "feature_limits_", (-np.inf, np.inf))  # Old files have none.
        return (values < low) | (values > high)

    def _filled(self, values: np.ndarray, wild: np.ndarray) -> np.ndarray:
        if not (unknown := np.isnan(values) | wild).any():
            return values
        if not hasattr(self, "feature_means_"):
            raise InputError("X has missing values, and this old model has no means to fill in.")
        return np.where(unknown, self.feature_means_, values)

    def _predictor(self, X: Any, ridge: bool) -> np.ndarray:
        values, coef = self._read(X), self.ridge_coef_ if ridge else self.coef_
        wild = self._beyond_limits(values) & np.atleast_2d(coef).any(axis=0)
        warn_of_wild(X, self.terms_, values, *np.nonzero(wild))
        intercept = self.ridge_intercept_ if ridge else self.intercept_
        return self._filled(values, wild) @ coef.T + intercept

    def _learn_terms(self, X: Any) -> tuple[np.ndarray, matrix.Features]:
        """Return the terms' values, and the columns of `X` for matching co-data to."""
        if self.normalize is not None:
            check_choice("normalize", self.normalize, NORMALIZATIONS)
        X = self._checked(X, reset=True)
        features = matrix.Features.of(X, X.shape[1], self.unpenalized)
        # scikit-learn keeps names only if they are text, which gene ids often are not.
        self.columns_, self.categories_ = features.names, find_categories(X, features)
        self.terms_ = term_names(self.columns_, self.categories_)
        values = self._terms(X, features.penalized)
        self.raw_counts_ = look_like_counts(values, features.penalized)
        if self.raw_counts_:
            warn(
                "X has what look like raw counts, in which the depth of sequencing and a few large "
                "values drown the signal. If they are, give normalize='log-cpm'.",
                DataWarning,
            )
        return values, features

    def _screen(self, X: Any, values: np.ndarray, witness: Any, weights: np.ndarray) -> np.ndarray:
        screened = screen(values, witness, weights)
        warn_of_wild(X, self.terms_, values, screened.rows, screened.columns)
        self.feature_means_, self.feature_limits_ = screened.means, screened.limits
        self.n_wild_ = len(screened.rows)
        self.n_missing_ = int(screened.missing[: len(self.columns_ or values.T)].sum())
        if len(empty := np.flatnonzero(2 * screened.missing > np.count_nonzero(weights))):
            names = empty if self.terms_ is None else [self.terms_[place] for place in empty]
            warn(
                f"Over half of the values are missing in {examples(names)}, and get the mean of "
                "the others. If blank means none or below detection, fill that in.",
                DataWarning,
            )
        return screened.values

    def _fit(
        self, X: Any, y: Any, family: str, weights: Any, offset: Any = None, variance: Any = None
    ) -> tuple[Any, Training]:
        """Fit, given any known noise `variance`, and store what all families share."""
        refuse_omitted(self)
        settings, (values, features) = method.single_settings(self), self._learn_terms(X)
        matrix.require_aligned(X, y=y, sample_weight=weights, offset=offset, folds=self.folds)
        weights = matrix.read_weights("sample_weight", weights, len(values))
        response = read_response(y, family, weights > 0)
        family = "logistic" if len(response.classes or ()) == 2 else family
        offset = None if offset is None else matrix.read_vector("offset", offset, len(values))
        outcome = np.column_stack([response.values, *([] if offset is None else [offset])])
        n_samples = int(np.count_nonzero(weights))
        weights, counts = merge_copies(values, outcome, weights)
        values = self._screen(X, values, _witness(response.values, family, offset), weights)

        folds, n_folds = np.zeros(len(values), np.int32), 1
        for kind, members in response.needed.items():
            settings_now = settings or method.SINGLE
            if settings_now["retune"] and np.count_nonzero(members * weights) == 1:
                reason = f"There is only one row {kind}"
                warn(f"{reason}, so the penalties are not retuned.", DataWarning)
                settings = settings_now | dict(retune=False, one_stderr=False, relax=False)
        if settings is None or self.tuning == "cv" or settings["retune"]:
            folds = row_folds(values, response, weights > 0, self.folds, self.seed)
            # Fewer rows than folds then share the usual compiled code.
            asked = min(self.folds, 10) if np.ndim(self.folds) == 0 else 0
            n_folds = max(int(folds.max()) + 1, asked)

        by_row = dict(y=response.values, weights=weights, counts=counts, offset=offset, folds=folds)
        padded = pad_regression(values, by_row, {})
        encoded = read_codata(self.groups, self.codata, features, padded["X"].shape[1])
        free = np.append(features.unpenalized, np.arange(features.count, values.shape[1]))
        model = dict(codata=encoded.codata, family=family, noise_variance=variance, n_folds=n_folds)
        with fitting(small_matrices=min(padded["X"].shape) <= 512):
            fit = method.run(padded | model, free, settings, self.n_selected)
            self._store(fit, values.shape[1], free, encoded)
        used = np.flatnonzero(np.atleast_2d(self.coef_).any(axis=0))
        self.n_samples_, self.spreads_ = n_samples, np.zeros(values.shape[1])
        self.spreads_[used] = values[np.ix_(weights > 0, used)].std(axis=0)
        self._warn(free)
        return fit, Training(values, response, weights, counts)

    def _store(self, fit: Any, width: int, free: np.ndarray, encoded: EncodedCoData) -> None:
        self.status_ = core.Status(int(fit.status))
        if not np.isfinite(fit.coef).all():
            raise InputError(f"No fit exists: {self.status_.explanation}.")
        self.coef_ = fit.coef[..., :width] + 0.0
        self.ridge_coef_ = fit.ridge_coef[..., :width] + 0.0
        self.intercept_, self.ridge_intercept_ = (
            each + 0.0 if np.ndim(each) else float(each)
            for each in (fit.intercept, fit.ridge_intercept)
        )
        self.log_marginal_likelihood_ = float(fit.log_marginal_likelihood)
        self.uses_codata_ = bool(np.ptp(fit.cells.penalties) > 0)
        if isinstance(fit, core.StackedFit):
            shown = ["without co-data", "with co-data"][: 1 + bool(encoded.sources)]
            weights = np.array(fit.weights)[:, : len(shown)]
            self.factor_, self.stack_ = 1.0, pd.DataFrame(weights, ["ridge", "elastic net"], shown)
        else:
            self.factor_, self.stack_ = float(fit.factor), None
            self.uses_codata_ &= bool(fit.uses_codata)
        self.sources_ = describe_sources(encoded, fit)

        def by_column(values: Any) -> np.ndarray:
            own = values[np.asarray(encoded.codata.cell)[:width]]
            own[free] = 0
            return own

        self.feature_ridge_penalties_ = by_column(fit.cells.ridge_penalties)
        self.feature_rates_ = by_column(fit.cells.rates)
        self.feature_penalties_ = by_column(fit.cells.penalties)
        scaled_noise = fit.noise_variance / fit.response_scale**2
        self.feature_variances_ = by_column(scaled_noise / fit.cells.ridge_penalties)
        self.groups_ = encoded.labels or ["all"]
        self.group_sizes_, self.group_shares_ = encoded.sizes, encoded.shares
        shown = slice(1, 1 + len(encoded.labels)) if encoded.labels else slice(1)
        self.ridge_penalties_ = fit.groups.ridge_penalties[shown].copy()
        self.rates_ = fit.groups.rates[shown].copy()
        self.penalties_ = fit.groups.penalties[shown].copy()

    def _warn(self, free: np.ndarray) -> None:
        penalized, why = np.delete(self.coef_, free, axis=-1), self.status_.explanation
        if self.status_ == core.Status.SEPARATED and self.terms_ and len(free):
            largest = free[np.abs(np.atleast_2d(self.coef_)[:, free]).max(axis=0).argmax()]
            why += f". The largest is {self.terms_[largest]!r}; merge a rare level with another"
        if self.status_ != core.Status.CONVERGED:
            warn(f"The fit is not to be trusted: {why}.", ConvergenceWarning)
        # A single net counts coefficients, of which a feature has one for each class.
        used = penalized if self.stack_ is None else np.atleast_2d(penalized).any(axis=0)
        if self.n_selected not in (None, selected := np.count_nonzero(used)):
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
