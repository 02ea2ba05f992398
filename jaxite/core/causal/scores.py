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
from jaxite.core.causal.missing.attendance import Attendance, predictors_of_leaving
from jaxite.core.causal.missing.censoring import uncensor
from jaxite.core.causal.missing.dropout import Linearization, complete
from jaxite.core.causal.missing.exposure import expected_precision, precision_of_rates
from jaxite.core.linear.standardize import standardize
from jaxite.core.runtime.deferred import Matrix, defer_if_large
from jaxite.core.runtime.numerics import namespace, safe_divide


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
    """Each moved to its visit's time, and completed for dropout or censoring."""
    in_arm: Float[Array, "subjects arms"]
    propensity: Float[Array, "subjects arms"]
    dropout_weights: Float[Array, "subjects visits"]
    left: Float[Array, "subjects visits"]
    """One where the outcome was missed or censored."""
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


def _attendance(arrays: StudyArrays, weights: Float[Array, " blocks"]) -> tuple[Attendance, Matrix]:
    """Also return the standardised covariates."""
    layout, counts = arrays.layout, arrays.subject_weights(weights)
    in_arm = layout.to_subjects(arrays.in_arm).astype(weights.dtype)
    covariates = defer_if_large(jnp.asarray(arrays.covariates, weights.dtype))
    return Attendance(layout.seen, in_arm, counts), standardize(covariates, counts)[0]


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
    attendance, covariates = _attendance(arrays, weights.astype(dtype))
    own = jnp.sum(predicted * attendance.in_arm[:, None], axis=2)
    by_row = arrays.outcome.astype(dtype) - arrays.at_rows(own)
    residuals, seen = layout.by_visit(by_row)
    scores = Scores(
        predicted=predicted,
        outcomes=own + residuals,
        in_arm=attendance.in_arm,
        propensity=layout.to_subjects(propensity),
        dropout_weights=seen.astype(dtype),
        left=1 - seen.astype(dtype),
        linearization=None,
        status=jnp.int32(0),
    )
    modelled = dropout != "ignore"
    if arrays.follow_up is not None:
        follow_up = arrays.follow_up_by_subject()
        outcomes, standing, status = uncensor(
            follow_up, own[:, 0], covariates, attendance, modelled
        )
        # The outcome itself is there only to carry a fault.
        outcomes, standing = outcomes[:, None] + 0 * residuals, standing[:, None]
        left = (standing == 0).astype(dtype)
        return scores._replace(
            outcomes=outcomes, dropout_weights=standing, left=left, status=status
        )
    if arrays.exposure is not None:
        rates, exposure = (jnp.asarray(each, dtype) for each in (arrays.outcome, arrays.exposure))
        precision = precision_of_rates(rates, by_row, exposure, attendance.counts[layout.subject])
        usual, status = expected_precision(layout.by_visit(precision)[0], covariates, attendance)
        residuals = safe_divide(layout.by_visit(precision * by_row)[0], usual)
        scores = scores._replace(outcomes=own + residuals, status=status)
    if arrays.complete:
        return scores
    lateness = layout.by_visit(arrays.row_times - arrays.visits[layout.cell[1]])[0]
    leaving = predictors_of_leaving(covariates, attendance)
    found = complete(residuals, own, leaving, lateness, attendance, modelled)
    linearization = found.linearization
    if arrays.survey_weights is not None:
        influence = linearization.influence * jnp.asarray(arrays.survey_weights, dtype)[:, None]
        linearization = linearization._replace(influence=influence)
    return scores._replace(
        outcomes=own + found.residuals,
        dropout_weights=found.weights,
        linearization=linearization,
        status=jnp.maximum(scores.status, found.status),
    )


@jax.jit
def uncensored_outcome(
    arrays: StudyArrays, weights: Float[Array, " blocks"]
) -> Float[Array, " rows"]:
    """Return what a model of the mean may be fitted to, which a censored time is not as it is."""
    outcome = jnp.asarray(arrays.outcome, weights.dtype)
    if arrays.follow_up is None:
        return outcome
    attendance, covariates = _attendance(arrays, weights)
    # Those with no time at all have no row, so nobody needs to stand for them here.
    attendance = attendance._replace(counts=attendance.counts * attendance.seen[:, 0])
    found = uncensor(arrays.follow_up_by_subject(), 0 * attendance.counts, covariates, attendance)
    return found.outcomes[arrays.layout.subject] + 0 * outcome
