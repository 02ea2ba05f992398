"""A course over time: a value at each scheduled visit, joined by straight lines.

These functions take JAX or NumPy arrays, and answer in kind.
"""

from typing import Any

from jaxtyping import Float

from jaxite.core.runtime.numerics import namespace


def trend_weights(visits: Float[Any, " visits"]) -> Float[Any, " visits"]:
    """Return the weights that give the slope of the least-squares line through a course."""
    xp, centered = namespace(visits), visits - visits.mean()
    return centered / (xp.sum(centered**2) if len(visits) > 1 else 1)


def visit_weights(visits: Float[Any, " visits"], time: Float[Any, " n"]) -> Float[Any, "n visits"]:
    """Return the weights that give a course at each time. Past its ends it follows its line.

    >>> import numpy as np
    >>> visit_weights(np.array([1.0, 2.0, 6.0]), np.array([3.0])).tolist()
    [[0.0, 0.75, 0.25]]
    """
    xp = namespace(visits, time)
    passed = xp.clip((time[:, None] - visits[:-1]) / (visits[1:] - visits[:-1]), 0, 1)
    between = xp.pad(passed, ((0, 0), (1, 0)), constant_values=1) - xp.pad(passed, ((0, 0), (0, 1)))
    beyond = time - xp.clip(time, visits[0], visits[-1])
    return between + beyond[:, None] * trend_weights(visits)
