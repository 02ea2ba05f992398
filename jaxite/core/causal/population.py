"""Whom an average effect is for: everyone, the treated, or those who could have had any arm.

A population weighs subjects by a function `h` of their propensities. An arm's mean in it is

    sum(g predicted + h in_arm / propensity * residual) / sum(g)

where `g` has the mean `h` and corrects it for the propensity's error. That is the mean of the usual
scores with weights `g`, once each propensity is multiplied by `g / h`. These take NumPy arrays too.
"""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxite.core.causal.scores import Scores
from jaxite.core.runtime.numerics import namespace

POPULATIONS = ("all", "treated", "overlap")
# A weight that moves no mean, and yet can be divided by.
NEGLIGIBLE = 1e-9


def needed_arms(population: str, n_arms: int) -> Float[np.ndarray, " arms"]:
    """Return one for each arm of which every subject needs a fair chance, and else about zero."""
    needed = np.full(n_arms, NEGLIGIBLE if population == "overlap" else 1.0)
    if population == "treated" and n_arms == 2:
        needed[1] = NEGLIGIBLE
    return needed


def tilt(population: str, propensity: Float[Any, "... arms"]) -> Float[Any, " ..."]:
    """Return `h`."""
    if population == "treated":
        return propensity[..., 1:].sum(axis=-1)
    return (
        1 / (1 / propensity).sum(axis=-1) if population == "overlap" else 1 + 0 * propensity[..., 0]
    )


def tilted(scores: Scores, h: Any, g: Any) -> tuple[Scores, Float[Any, "*repeats subjects"]]:
    """Return the scores of a population, and the subjects' weights in it."""
    g = namespace(g).maximum(g, NEGLIGIBLE * h)
    return scores._replace(propensity=scores.propensity * (g / h)[..., None]), g


def in_population(
    scores: Scores, population: str, estimated: bool
) -> tuple[Scores, Float[Any, "*repeats subjects"]]:
    """As `tilted`. Unless the propensity was `estimated`, it has no error to correct."""
    g = h = tilt(population, scores.propensity)
    if population == "treated":
        g = 1 - scores.in_arm[..., 0]
    elif population == "overlap" and estimated:
        g = (h / (scores.in_arm * scores.propensity).sum(axis=-1)) ** 2
    return tilted(scores, h, g)
