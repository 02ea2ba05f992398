"""The doubly robust score: each subject's unbiased stand-in for their outcome under every arm.

Every estimate of an average, a modifier or a rule's value is a regression of these scores.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.causal.attendance import Attendance, predictors_of_leaving
from jaxite.core.causal.dropout import Linearization, complete
from jaxite.core.linear.standardize import standardize
from jaxite.core.runtime.deferred import defer_if_large
from jaxite.core.runtime.numerics import namespace


def aipw_scores(
    outcomes: Float[Any, "*repeats subjects visits"],
    seen: Float[Any, "*repeats subjects visits"],
    in_arm: Bool[Any, "*repeats subjects arms"],
    predicted: Float[Any, "*repeats subjects visits arms"],
    chances: Float[Any, "*repeats subjects arms"],
) -> Float[Any, "*repeats subjects visits arms"]:
    """Return scores whose mean is each arm's mean outcome, if either model is right.

    The score is `predicted + seen * in_arm / chances * (outcomes - predicted)`.

    Args:
        outcomes: Subjects by visits.
        seen: The weight of each outcome, and zero where it is missing.
        in_arm: Subjects by arms: true for the arm received.
        predicted: Subjects by visits by arms: the outcome model's predictions.
        chances: Subjects by arms: the propensities.

    Returns:
        Scores in the shape of `predicted`, in NumPy if the arguments are.

    Example:
        >>> outcomes, seen, treated = jnp.array([[5.0]]), jnp.ones((1, 1)), jnp.array([[0, 1]])
        >>> predicted, chances = jnp.array([[[1.0, 4.0]]]), jnp.full((1, 2), 0.5)
        >>> aipw_scores(outcomes, seen, treated, predicted, chances).tolist()
        [[[1.0, 6.0]]]

    References:
        Chernozhukov et al. (2018), *Double/debiased machine learning for treatment and
        structural parameters*, The Econometrics Journal 21(1).
    """
    xp = namespace(outcomes, predicted, chances)
    weights = seen[..., None] * (in_arm / chances)[..., None, :]
    return predicted + xp.where(weights == 0, 0, weights * (outcomes[..., None] - predicted))


class Scores(NamedTuple):
    """The parts of the scores. Its methods take NumPy arrays too, and a leading axis of repeats."""

    predicted: Float[Array, "subjects visits arms"]
    outcomes: Float[Array, "subjects visits"]
    """Each moved to its visit's time, and completed for dropout."""
    in_arm: Float[Array, "subjects arms"]
    propensity: Float[Array, "subjects arms"]
    dropout_weights: Float[Array, "subjects visits"]
    linearization: Linearization | None
    status: Int[Array, ""]

    def by_arm(self) -> Float[Any, "*repeats subjects visits arms"]:
        ones = namespace(self).ones_like(self.outcomes)
        return aipw_scores(self.outcomes, ones, self.in_arm, self.predicted, self.propensity)

    def effects(self) -> Float[Any, "*repeats subjects visits contrasts"]:
        by_arm = self.by_arm()
        return by_arm[..., 1:] - by_arm[..., :1]

    def indirect_influence(
        self, loadings: Float[Any, "*repeats subjects visits m"]
    ) -> Float[Any, "*repeats subjects m"]:
        """Return what each subject adds to `m` sums of outcomes, by completing the others'."""
        xp, none = namespace(self, loadings), 0 * loadings[..., 0, :]
        if self.linearization is None:
            return none
        influence, sensitivity, reach = self.linearization
        flat = loadings.reshape(*loadings.shape[:-2], -1)

        def within(arm: int) -> Any:
            own = self.in_arm[..., arm, None]
            moved = sensitivity.mT @ (own * flat)
            moved = moved.reshape(*moved.shape[:-1], *loadings.shape[-2:])
            direct, later = xp.split(xp.sum(moved * reach[..., arm, :, :, None], axis=-2), 2, -2)
            return own * (influence @ (direct + later))

        return sum(map(within, range(self.in_arm.shape[-1])), none)


@partial(jax.jit, static_argnames="dropout")
def score(
    arrays: StudyArrays,
    predicted: Float[Array, "subjects visits arms"],
    propensity: Float[Array, "blocks arms"],
    weights: Float[Array, " blocks"],
    dropout: str = "auto",
) -> Scores:
    """Score those who have `weights`, from predictions that use only baseline covariates."""
    layout, dtype = arrays.layout, predicted.dtype
    in_arm = layout.to_subjects(arrays.in_arm).astype(dtype)
    own = jnp.sum(predicted * in_arm[:, None], axis=2)
    residuals, seen = layout.by_visit(arrays.outcome.astype(dtype) - arrays.at_rows(own))
    dropout_weights, linearization, status = seen.astype(dtype), None, jnp.int32(0)
    if not arrays.complete:
        attendance = Attendance(seen, in_arm, layout.to_subjects(weights))
        lateness = layout.by_visit(arrays.row_times - arrays.visits[layout.cell[1]])[0]
        covariates = defer_if_large(jnp.asarray(arrays.covariates, dtype))
        covariates = standardize(covariates, attendance.counts)[0]
        covariates = predictors_of_leaving(covariates, attendance)
        residuals, dropout_weights, linearization, status = complete(
            residuals, own, covariates, lateness, attendance, dropout != "ignore"
        )
    return Scores(
        predicted=predicted,
        outcomes=own + residuals,
        in_arm=in_arm,
        propensity=layout.to_subjects(propensity),
        dropout_weights=dropout_weights,
        linearization=linearization,
        status=status,
    )
