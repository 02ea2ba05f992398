"""Training an effect of any form on the weighted GLS loss, given the main effect."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxite.core.causal.ite.effects import FunctionEffect
from jaxite.core.causal.ite.method import Estimate, MainEffect
from jaxite.core.causal.ite.sample import Sample
from jaxite.core.causal.ite.settings import EffectFunction
from jaxite.core.mixed.covariance import gls_loss
from jaxite.core.runtime.numerics import epsilon, safe_divide
from jaxite.core.runtime.status import Status


def train(sample: Sample, form: EffectFunction, main: MainEffect, rough: Estimate) -> Estimate:
    """Replace the effect of a `rough` estimate, keeping its main effect and covariance."""
    import optax  # It takes a quarter of a second to load, and only this needs it.

    arrays, layout, scaling = sample.arrays, sample.layout, sample.scaling
    dtype = sample.outcome.dtype
    start = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), form.params)
    effect = FunctionEffect(scaling.means, arrays.visits, start, form.function)
    by_subject = sample.departures
    share, time = by_subject[layout.subject], sample.time
    # The function may not be finite on rows that do not count, so they copy one that does.
    counted = layout.to_rows(sample.weights) > 0
    rows = jnp.where(counted, jnp.arange(len(time)), jnp.argmax(counted))

    def mean(params: Any) -> Array:
        trial = replace(effect, params=params)
        values = trial.predict(arrays.covariates, time[rows], layout.subject[rows])
        if values.shape != share.shape:
            raise ValueError(
                f"The effect function must return {share.shape[1]} value(s) for one subject and "
                f"time, but its result has the shape {values.shape[1:]}."
            )
        return main.by_row + safe_divide(jnp.sum(share * values, axis=1), scaling.outcome_sd)

    def loss(params: Any) -> Array:
        misfit = gls_loss(sample.outcome - mean(params), layout, rough.covariance, sample.weights)
        return misfit + form.weight_decay * optax.tree.norm(params, squared=True) / 2

    optimizer = optax.with_extra_args_support(form.optimizer or optax.lbfgs())

    def step(params: Any, state: Any, previous: Array, _: Array) -> tuple[Any, Any, Array, Array]:
        value, slope = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(
            slope, state, params, value=value, grad=slope, value_fn=loss
        )
        stalled = jnp.abs(previous - value) <= 4 * epsilon(value) * value
        done = stalled | (optax.tree.norm(slope) == 0)
        return optax.apply_updates(params, updates), state, value, done

    def unless_done(carry: tuple, _: None) -> tuple[tuple, Array]:
        carry = lax.cond(carry[3], lambda *same: same, step, *carry)
        return carry, carry[2]

    first = start, optimizer.init(start), jnp.asarray(jnp.inf, dtype), jnp.asarray(False)
    (params, _, value, _), values = lax.scan(unless_done, first, length=form.steps)
    falling = values[-min(10, form.steps)] - value > 1e-4 * value
    status = jnp.maximum((falling & (form.optimizer is None)) * Status.STEP_LIMIT, rough.status)
    effect = replace(effect, params=params)
    departures = jnp.sum(by_subject[:, None] * effect.by_visit(arrays.covariates), axis=2)
    # For the same reason, a subject who does not count may have no finite prediction.
    known = jnp.isfinite(departures) | (layout.to_subjects(sample.counts) > 0)[:, None]
    expected = scaling.outcome(main.by_visit) + jnp.where(known, departures, 0)
    status = jnp.maximum(status, ~jnp.isfinite(loss(params)) * Status.NOT_FINITE)
    return rough._replace(effect=effect, expected=expected, status=status)
