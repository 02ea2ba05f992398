"""A time to an event as counts in periods, whose Poisson loss is that of a piecewise hazard."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxite.core.causal.arrays import StudyArrays
from jaxite.core.mixed.layout import Layout
from jaxite.core.runtime.numerics import weighted_quantiles

# As parts of the horizon: the exposure of an event at time zero, and of a period never reached.
AT_ONCE, NEVER = 1e-4, 1e-10


def in_periods(
    arrays: StudyArrays, weights: Float[Array, " blocks"]
) -> tuple[StudyArrays, Float[Array, " periods"]]:
    """Return a study with a visit for each period, and their lengths. They share out the events."""
    follow_up = arrays.follow_up_by_subject()
    time, event, horizon = follow_up.time, follow_up.event, follow_up.horizon
    count, subjects = follow_up.n_periods, arrays.layout.n_subjects
    counted = arrays.layout.to_subjects(weights) * event
    levels = (np.arange(1, count)[:, None] + np.linspace(-0.25, 0.25, 5)) / count
    cuts = weighted_quantiles(time, counted, levels).mean(axis=1)  # So each is nobody's own time.
    ends = jnp.append(jnp.clip(cuts, 0, horizon), horizon).astype(time.dtype)
    lengths = jnp.diff(ends, prepend=0)
    events = event[:, None] * (jnp.sum(time[:, None] > ends, axis=1)[:, None] == np.arange(count))
    exposure = jnp.minimum(time[:, None] - ends + lengths, lengths)
    exposure = jnp.maximum(exposure, horizon * jnp.where(events > 0, AT_ONCE, NEVER))

    visits = np.arange(count) - (count - 1) / 2
    times = np.tile(visits, subjects)
    layout = Layout.of(np.repeat(np.arange(subjects), count), times, visits=visits)
    unrolled = replace(
        arrays,
        outcome=(events / exposure).ravel() + 0 * arrays.outcome.sum(),  # A fault must carry over.
        exposure=exposure.ravel(),
        time=times,
        layout=replace(layout, cluster=arrays.layout.cluster, n_blocks=arrays.layout.n_blocks),
        complete=True,
        follow_up=None,
        primary_visit=None,
    )
    return unrolled, lengths
