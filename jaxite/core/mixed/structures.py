"""Covariance structures: what each needs of a study, and how it is estimated."""

from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Float, Int

from jaxite.core.mixed.covariance import Covariance
from jaxite.core.mixed.estimation import (
    Estimated,
    by_visits,
    fit_intercepts,
    fit_serial,
    fit_unstructured,
    profile_deviance,
)
from jaxite.core.mixed.layout import Layout
from jaxite.core.runtime.choices import chosen
from jaxite.core.runtime.numerics import floats
from jaxite.core.runtime.pytrees import Pytree
from jaxite.core.solver.minimize import minimize

# "auto" takes AR(1) over exchangeable only when its deviance is lower by this much.
AR1_MARGIN = 2.0


class CovarianceStructure(Pytree):
    """A form of covariance to estimate. For your own, subclass this and write `matrix`.

    Pass an instance as `covariance=`, or to `estimate_covariance`. Its attributes are then fitted
    by maximum likelihood, from the values that you gave. So each must be free to take any value,
    as a logarithm is. A subject may miss visits, but has at most one outcome at each.

    Example:
        >>> class Damped(CovarianceStructure):
        ...     def __init__(self, log_range=0.0):
        ...         self.log_range = log_range
        ...
        ...     def matrix(self, times):
        ...         return 1 / (1 + jnp.abs(times[:, None] - times) / jnp.exp(self.log_range))
        >>> Damped().matrix(jnp.array([0.0, 3.0])).tolist()
        [[1.0, 0.25], [0.25, 1.0]]
    """

    by_visit = True
    needs_times = True
    needs_clusters = False

    def matrix(self, times: Float[Array, " visits"]) -> Float[Array, "visits visits"]:
        """Return a subject's covariance at the scheduled times, up to a common factor."""
        raise NotImplementedError(f"{type(self).__name__} needs a method matrix(times).")

    def maximize(
        self, residuals: Float[Array, " rows"], layout: Layout, weights: Any = 1.0
    ) -> tuple[Self, Int[Array, ""]]:
        """Return a copy with the most likely attributes, and a status. Weights are by block."""
        table, seen = layout.by_visit(jnp.asarray(residuals))
        counts = layout.to_subjects(jnp.full(layout.n_blocks, weights, table.dtype))
        leaves, tree = jax.tree.flatten(self)
        if not leaves:
            return self, jnp.int32(0)
        start, unravel = ravel_pytree([jnp.asarray(leaf, table.dtype) for leaf in leaves])

        def objective(point: Array, data: Any, unused: Array) -> tuple[Array, Array]:
            times, *rest = data
            return profile_deviance(tree.unflatten(unravel(point)).matrix(times), *rest) / 2, unused

        data = _times(layout, table.dtype), table, seen, counts
        found = minimize(objective, start, data, start[:0], 0.0)
        return tree.unflatten(unravel(found.parameters)), found.status

    def fit(self, residuals: Array, layout: Layout, weights: Array) -> Estimated:
        best, status = self.maximize(residuals, layout, weights)
        return Estimated(by_visits(best.matrix(_times(layout, residuals.dtype))), status)


def _times(layout: Layout, dtype: Any) -> Array:
    if layout.visit_times is None:
        raise ValueError("A covariance by visit needs a layout with its visits.")
    return jnp.asarray(layout.visit_times, dtype)


class Unstructured(CovarianceStructure):
    def fit(self, residuals: Array, layout: Layout, weights: Array) -> Estimated:
        _times(layout, residuals.dtype)
        return fit_unstructured(residuals, layout, weights)


class AR1(CovarianceStructure):
    by_visit = False

    def fit(self, residuals: Array, layout: Layout, weights: Array) -> Estimated:
        return fit_serial(residuals, layout, weights)[0]


class Independence(CovarianceStructure):
    by_visit = needs_times = False

    def fit(self, residuals: Array, layout: Layout, weights: Array) -> Estimated:
        return Estimated(Covariance(*jnp.zeros(3, residuals.dtype)), jnp.int32(0))


class Exchangeable(CovarianceStructure):
    by_visit = needs_times = False

    def fit(self, residuals: Array, layout: Layout, weights: Array) -> Estimated:
        return fit_intercepts(residuals, layout, weights, of_subjects=layout.cluster is None)[0]


class Nested(CovarianceStructure):
    by_visit = needs_times = False
    needs_clusters = True

    def fit(self, residuals: Array, layout: Layout, weights: Array) -> Estimated:
        return fit_intercepts(residuals, layout, weights, of_subjects=True)[0]


class Automatic(CovarianceStructure):
    by_visit = needs_times = False

    def fit(self, residuals: Array, layout: Layout, weights: Array) -> Estimated:
        intercepts, deviance = fit_intercepts(residuals, layout, weights, of_subjects=True)
        if layout.cluster is not None:
            return intercepts
        serial, serial_deviance = fit_serial(residuals, layout, weights)
        better = serial_deviance < deviance - AR1_MARGIN
        return jax.tree.map(partial(jnp.where, better), serial, intercepts)


class Fixed(CovarianceStructure):
    """A covariance that the user gave."""

    def __init__(self, covariance: Covariance) -> None:
        self.covariance = covariance

    @property
    def by_visit(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.covariance.matrix is not None

    @property
    def needs_times(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.by_visit or bool(self.covariance.timescale != 0)

    def fit(self, residuals: Array, layout: Layout, weights: Array) -> Estimated:
        return Estimated(self.covariance, jnp.int32(0))


STRUCTURES = {
    "auto": Automatic(),
    "independence": Independence(),
    "exchangeable": Exchangeable(),
    "ar1": AR1(),
    "nested": Nested(),
    "unstructured": Unstructured(),
}


def as_structure(given: str | CovarianceStructure | Covariance) -> CovarianceStructure:
    if isinstance(given, Covariance):
        return Fixed(given)
    return chosen("covariance", given, STRUCTURES, CovarianceStructure)


@jax.jit
def _estimate(
    structure: CovarianceStructure, residuals: Array, layout: Layout, weights: Any
) -> Covariance:
    residuals = residuals.astype(floats(residuals))
    weights = jnp.full(layout.n_blocks, 1 if weights is None else weights, residuals.dtype)
    covariance, status = structure.fit(residuals, layout, weights)
    return jax.tree.map(lambda part: jnp.where(status == 0, part, jnp.nan), covariance)


def estimate_covariance(
    residuals: Float[Array, " rows"],
    layout: Layout,
    structure: str | CovarianceStructure = "auto",
    weights: Float[Array, " blocks"] | None = None,
) -> Covariance:
    """Maximise the Gaussian likelihood of residuals with mean zero, over a form of covariance.

    Args:
        residuals, layout, weights: As for `gls_loss`. Weights are frequencies.
        structure: `"independence"`; `"exchangeable"`, over the rows of a block; `"ar1"`, within a
            subject; `"nested"`; or `"unstructured"`, over a subject's scheduled visits. `"auto"` is
            nested where there are clusters, and otherwise exchangeable unless AR(1) is clearly
            more likely. Or your own `CovarianceStructure`.

    Returns:
        A `Covariance`, scaled to a mean variance of one. Its parts are NaN if they did not
        converge.

    Example:
        >>> residuals, layout = jnp.array([1.0, 3.0, -1.0, -3.0]), Layout.of(subject=[0, 0, 1, 1])
        >>> round(float(estimate_covariance(residuals, layout, "exchangeable").subject), 2)
        0.6
    """
    return _estimate(as_structure(structure), residuals, layout, weights)
