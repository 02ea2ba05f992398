"""What a method of individual effects is: what it needs and allows, and how it estimates."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.ite.effects import Effect
from jaxite.core.causal.ite.lassos import Lassos
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import Settings
from jaxite.core.causal.ite.terms import effect_terms, fitted_by_visit, linear_effect
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.gls import Columns
from jaxite.core.runtime.pytrees import Pytree


class Estimate(NamedTuple):
    """What a `Method` returns.

    Attributes:
        effect: From `Method.effect`.
        expected: The outcome expected under the arm received, in the data's units.
        covariance: The working covariance that was used.
        status: The worst `Status` of the method's steps.
        penalty, adaptive: The penalty of the modifiers' lasso, or whether each has its own.

    Example:
        >>> class NoEffect(Method):
        ...     def estimate(self, sample):
        ...         effect = self.effect(sample, jnp.zeros(sum(self.columns(sample).widths)))
        ...         shape = sample.layout.n_subjects, sample.layout.n_visits
        ...         return Estimate(effect, sample.scaling.outcome(jnp.zeros(shape)))
        >>> from jaxite import core
        >>> arrays = StudyArrays.of([1.0, 3.0], [[0.0], [1.0]], [0, 1], propensity=0.5)
        >>> core.fit_ite(arrays, method=NoEffect()).fitted.round().tolist()
        [2.0, 2.0]
    """

    effect: Effect
    expected: Float[Array, "subjects visits"]
    covariance: Covariance = Covariance()
    status: ArrayLike = 0
    penalty: ArrayLike = 0.0
    adaptive: ArrayLike = False


class Method(Pytree):
    """A way to estimate individual effects. For your own, subclass it and write `estimate`.

    Pass an instance as `method=`, to `fit_ite` or to `jaxite.ITE`. It then has the propensity,
    replicates, validation and derivatives. These attributes of the class say what it allows:

    Attributes:
        gives_size: False if only the sign of its effect has a meaning.
        by_visit: Whether the effect is free at each visit, and is then shifted so that its average
            is that of the doubly robust scores. Otherwise it is a line in time, left as it is.
        takes_main_effect, takes_logistic_loss, takes_any_effect: Whether it uses a given main
            effect, `loss="logistic"`, and co-data or an effect that is a function.
        default_covariance: What `covariance="auto"` stands for.

    Example:
        >>> class VisitMeans(Method):
        ...     def estimate(self, sample):
        ...         table, seen = sample.layout.by_visit(sample.outcome)
        ...         counts = sample.layout.to_subjects(sample.weights)[:, None] * seen
        ...         means = jnp.sum(counts * table, axis=0) / counts.sum(axis=0)
        ...         return self.given_main_effect(sample, jnp.broadcast_to(means, table.shape))
        >>> import numpy as np
        >>> from jaxite import core
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
        >>> arm = np.arange(100) % 2
        >>> y = arm * (3 + 2 * x) + noise / 10
        >>> arrays = core.StudyArrays.of(y, x[:, None], arm, propensity=0.5)
        >>> core.fit_ite(arrays, method=VisitMeans(), penalty=0.0).coef.round().tolist()
        [3.0, 2.0]
    """

    gives_size = True
    by_visit = False
    takes_main_effect = takes_logistic_loss = takes_any_effect = False
    default_covariance = "auto"
    # Whether it fits every covariate with no penalty, unless it is given a main effect.
    fits_mixed_model = False

    def estimate(self, sample: Sample) -> Estimate:
        """Return the `Estimate` for a `Sample`. This is traced, so it must be written in JAX."""
        raise NotImplementedError(f"{type(self).__name__} needs a method estimate(sample).")

    def objection(self, arrays: StudyArrays, settings: Settings) -> str | None:
        """Return any further reason why it cannot fit this study with these settings."""
        return None

    def searches(self, settings: Settings) -> bool:
        # Whether its terms are selected by the search.
        return False

    def free_in_time(self, settings: Settings) -> bool:
        # Whether its modifiers can be those of one visit, without a slope in time for each.
        return False

    def values_by_row(self, arrays: StudyArrays, settings: Settings) -> int:
        # How many it holds for each outcome and term.
        return 0 if settings.family.quadratic or self.searches(settings) else arrays.n_arms

    @staticmethod
    def columns(sample: Sample) -> Columns:
        """Return the effect's standardised terms, each times the code of the arm."""
        return effect_terms(sample).columns

    @staticmethod
    def effect(sample: Sample, coef: Float[Array, " columns"]) -> Effect:
        """Return the effect in the data's units, given the coefficients of `columns`."""
        return linear_effect(sample, coef)

    @staticmethod
    def given_main_effect(sample: Sample, main: Float[Array, "subjects visits"]) -> Estimate:
        """Tune the effect's lasso by weighted GLS, given a main effect of `sample.outcome`."""
        by_row = sample.arrays.at_rows(main)
        covariance, status = sample.covariance(sample.outcome - by_row)
        return effect_step(sample, MainEffect(by_row, main, covariance, status))


class MainEffect(NamedTuple):
    """It is standardised, as the outcome is."""

    by_row: Array
    by_visit: Array
    covariance: Covariance
    status: ArrayLike


def effect_step(
    sample: Sample, main: MainEffect, factors: ArrayLike = 1.0, refit: bool = False
) -> Estimate:
    """Fit a lasso to the outcome less a main effect, with penalties in proportion to `factors`."""
    terms = effect_terms(sample)
    design = sample.design(sample.outcome - main.by_row, terms.columns, main.covariance)
    lassos = Lassos.of(design, terms.group, sample)
    fit = lassos.fit(lassos.plain(factors * terms.modifiers), sample.settings.penalty)
    fit = lassos.refit(fit, terms.free) if refit else fit
    expected = main.by_visit + fitted_by_visit(sample, effect_terms, fit.coefs[-1])
    effect, status = linear_effect(sample, fit.coefs[-1]), jnp.maximum(main.status, fit.status)
    return Estimate(effect, sample.scaling.outcome(expected), main.covariance, status, fit.penalty)
