"""Co-data: how a few parameters set every feature's log ridge penalty."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxite.core.runtime.numerics import dot, placed
from jaxite.core.runtime.pytrees import pytree, static


@pytree
class Grouping:
    """A source of co-data: groups that may overlap. A cell averages its groups' prior variances.

    Attributes:
        cell, group: Pairs of a cell of `CoData` and a group that it is in, both from zero.
        size: The number of groups. Each has one parameter, on the scale of a log ridge penalty.

    Example:
        >>> overlap = Grouping(cell=jnp.array([0, 1, 1]), group=jnp.array([0, 0, 1]), size=2)
        >>> variances = jnp.exp(-overlap.offsets(-jnp.log(jnp.array([1.0, 3.0])), n_cells=2))
        >>> variances.round().tolist()
        [1.0, 2.0]
    """

    cell: Int[Array, " pairs"]
    group: Int[Array, " pairs"]
    size: int = static()

    def offsets(self, parameters: Float[Array, " size"], n_cells: int) -> Float[Array, " cells"]:
        """Return what the source adds to each cell's log ridge penalty."""
        if len(self.cell) == n_cells:  # No two groups overlap.
            return placed(parameters[self.group], self.cell)
        variances = jnp.exp(-parameters)[self.group]
        pairs = jnp.stack([variances, jnp.ones_like(variances)], axis=1)
        totals, counts = jax.ops.segment_sum(pairs, self.cell, n_cells).T
        return jnp.log(counts / totals)

    def doubled(self) -> Grouping:
        cell = jnp.concatenate([2 * self.cell, 2 * self.cell + 1])
        return Grouping(cell, jnp.tile(self.group, 2), self.size)


@pytree
class Smooth:
    """A source of continuous co-data, which adds `basis @ parameters` to the log ridge penalties.

    Attributes:
        basis: A row for each cell of `CoData`, and a column for each parameter.

    Example:
        >>> Smooth(jnp.array([[-1.0], [1.0]])).offsets(jnp.array([0.5]), n_cells=2).tolist()
        [-0.5, 0.5]
    """

    basis: Float[Array, "cells size"]

    @property
    def size(self) -> int:
        return self.basis.shape[1]

    def offsets(self, parameters: Float[Array, " size"], n_cells: int) -> Float[Array, " cells"]:
        """Return what the source adds to each cell's log ridge penalty."""
        return dot(self.basis.astype(parameters.dtype), parameters)

    def doubled(self) -> Smooth:
        return Smooth(jnp.repeat(self.basis, 2, axis=0))


@pytree
class CoData:
    """Sources of co-data, whose effects on the log ridge penalty add to a common level.

    Features that are alike in every source share a *cell*, and so one penalty and one kernel.
    The parameters are the common level, then each source's own.

    Attributes:
        cell: Each feature's cell, from zero.
        sources: Each a `Grouping` or a `Smooth` of the cells.
        n_cells: The number of cells.

    Example:
        >>> codata = CoData.of_groups(["gene", "clinical", "gene"])
        >>> codata.cell.tolist(), codata.n_parameters
        ([1, 0, 1], 3)
    """

    cell: Int[Array, " p"]
    sources: tuple[Grouping | Smooth, ...]
    n_cells: int = static()

    @staticmethod
    def of_groups(labels: ArrayLike) -> CoData:
        """Make co-data, outside `jit`, from one label for each feature. Groups are sorted."""
        names, cell = np.unique(labels, return_inverse=True)
        each = jnp.arange(len(names))
        return CoData(jnp.asarray(cell), (Grouping(each, each, len(names)),), len(names))

    def take(self, columns: Any) -> CoData:
        """Return the co-data of these features, which may repeat."""
        return replace(self, cell=self.cell[columns])

    def split_by(self, flag: Any) -> CoData:
        """Add a source with two groups: the features without this flag, and those with it."""
        cells = jnp.arange(2 * self.n_cells)
        sources = (*(source.doubled() for source in self.sources), Grouping(cells, cells % 2, 2))
        return CoData(2 * self.cell + flag, sources, len(cells))

    @property
    def n_parameters(self) -> int:
        return 1 + sum(source.size for source in self.sources)

    def offsets(self, parameters: Float[Array, " parameters"]) -> list[Float[Array, " cells"]]:
        """Return what each source adds to each cell's log ridge penalty."""
        ends = np.cumsum([1, *(source.size for source in self.sources)])
        parts = zip(self.sources, ends[:-1], ends[1:], strict=True)
        return [source.offsets(parameters[start:end], self.n_cells) for source, start, end in parts]

    def log_ridge_penalties(
        self, parameters: Float[Array, " parameters"]
    ) -> Float[Array, " cells"]:
        """Return each cell's log ridge penalty at these parameters."""
        return sum(self.offsets(parameters), jnp.full(self.n_cells, parameters[0]))
