"""A pilot lasso and the lassos that follow from it, tuned in one loop so that it compiles once."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.causal.ite.lassos import Lasso, Task, Tuned
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.terms import Terms, fitted
from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.structures import Estimated

Stage = Callable[[Task, list[Tuned]], Lasso]
"""It makes a lasso from the fits before it, the pilot's first."""


class Staged(NamedTuple):
    task: Task
    covariance: Covariance
    fits: list[Tuned]


def run_stages(
    sample: Sample, outcome: Array, terms: Terms, pilot: Array, stages: Sequence[Stage]
) -> Staged:
    """Tune a plain lasso with the `pilot` factors, and then each stage.

    The stages take their covariance from the pilot's residuals, each from the lane that left its
    row out. In-sample residuals would vanish when p > n.
    """
    layout = sample.layout

    def pose(coefs: Array) -> tuple[Task, Estimated]:
        fold = layout.to_rows(sample.folds)[:, None]
        held_out = jnp.take_along_axis(fitted(sample, terms, coefs.T), fold, axis=1)[:, 0]
        found = sample.covariance(outcome - held_out)
        design = sample.design(outcome, terms.columns, found.covariance)
        return Task.of(design, terms.group, sample), found

    def lasso_of(stage: Stage, task: Task, fits: list[Tuned]) -> Lasso:
        return jax.tree.map(lambda part: jnp.asarray(part, outcome.dtype), stage(task, fits))

    def listed(fits: Tuned) -> list[Tuned]:
        return [jax.tree.map(itemgetter(place), fits) for place in range(len(fits.cost))]

    makers = [partial(lasso_of, stage) for stage in (lambda task, _: task.plain(pilot), *stages)]

    def advance(state: tuple, number: Array) -> tuple[tuple, None]:
        posed, fits = state
        posed = lax.cond(number < 2, lambda: pose(fits.coefs[0]), lambda: posed)
        fit = posed[0].tune(lax.switch(number, makers, posed[0], listed(fits)))
        return (posed, jax.tree.map(lambda every, new: every.at[number].set(new), fits, fit)), None

    coefs = jnp.zeros((len(makers), sample.settings.n_folds + 1, len(terms.group)), outcome.dtype)
    fits = Tuned(coefs, coefs[:, 0, 0], coefs[:, 0, 0], jnp.zeros(len(makers), jnp.int32))
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(pose, coefs[0]))
    (posed, fits), _ = lax.scan(advance, (blank, fits), jnp.arange(len(makers)))
    task, (covariance, status) = posed if stages else pose(fits.coefs[0])
    fits = fits._replace(status=jnp.maximum(task.overall(fits.status, fits.status), status))
    return Staged(task, covariance, listed(fits))
