"""Arms as the vertices of a simplex, so that no arm and no order of arms is special."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxite.core.runtime.numerics import namespace


def vertices(n_arms: int) -> Float[np.ndarray, "arms contrasts"]:
    """Return points that are a unit apart and centred on zero. Control's comes first.

    >>> vertices(2).round(12).tolist()
    [[-0.5], [0.5]]
    """
    arm, axis = np.arange(n_arms)[:, None], np.arange(1, n_arms)
    return ((arm == axis) * axis - (arm < axis)) / np.sqrt(2 * axis * (axis + 1))


def with_control(contrasts: Float[Any, "... contrasts"]) -> Float[Any, "... arms"]:
    """Put control's contrast with itself before the others."""
    xp = namespace(contrasts)
    return xp.concatenate([xp.zeros_like(contrasts[..., :1]), contrasts], axis=-1)


def to_contrasts(n_arms: int) -> Float[np.ndarray, "contrasts contrasts"]:
    """Return the matrix that takes a point's coordinates to each other arm minus control."""
    points = vertices(n_arms)
    return (points[1:] - points[0]).T
