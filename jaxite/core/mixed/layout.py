"""Which rows belong together."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from jaxite.core.runtime.numerics import safe_divide
from jaxite.core.runtime.pytrees import pytree, static


@pytree
class Layout:
    """Rows within subjects within *blocks*. Outcomes in different blocks are independent.

    A block is a cluster, or a subject where there are no clusters. Rows lie flat and in any
    order, so memory follows their number however unequal the blocks are. Make one with `of`.

    Attributes:
        subject: Each row's, from zero.
        previous: The subject's row before this one in time, or this row where it is the first.
        gap: The time since that row.
        cluster: Each subject's, from zero.
        n_subjects, n_blocks: Their numbers.
        visit: The visit nearest to each row, or the number of visits for a row that has none.
        visit_times: The scheduled times.
        importance: What each row's variance is divided by. For independent rows, that is a weight.

    Example:
        >>> layout = Layout.of(subject=[0, 1, 0])
        >>> layout.sum_by_subject(jnp.array([1.0, 2.0, 4.0])).tolist()
        [5.0, 2.0]
    """

    subject: Int[Array, " rows"]
    previous: Int[Array, " rows"]
    gap: Float[Array, " rows"]
    cluster: Int[Array, " subjects"] | None
    n_subjects: int = static()
    n_blocks: int = static()
    visit: Int[Array, " rows"] | None = None
    visit_times: Float[Array, " visits"] | None = None
    importance: Float[Array, " rows"] | None = None

    @staticmethod
    def of(
        subject: ArrayLike,
        time: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        n_subjects: int | None = None,
        visits: ArrayLike | None = None,
        stray: ArrayLike = False,
    ) -> Layout:
        """Build a layout, outside `jit`.

        Args:
            subject: Each row's subject, from zero.
            time: Each row's time. Without it, rows have no serial correlation.
            cluster: Each subject's cluster, from zero.
            n_subjects: Needed only if some have no rows.
            visits: The scheduled times, in order.
            stray: Marks the rows that belong to no visit.

        Example:
            >>> Layout.of(subject=[0, 1, 0], time=[5.0, 1.0, 2.0]).gap.tolist()
            [3.0, 0.0, 0.0]
        """
        subjects = np.asarray(subject, np.int32)
        times = np.zeros(len(subjects)) if time is None else np.asarray(time, float)
        order = np.lexsort((times, subjects))
        follows = subjects[order[1:]] == subjects[order[:-1]]
        previous = np.arange(len(subjects), dtype=np.int32)
        previous[order[1:][follows]] = order[:-1][follows]
        count = n_subjects or len(np.unique(subjects))
        if subjects.min() < 0 or subjects.max() >= count:
            raise ValueError("Number subjects from zero with no gaps, or give n_subjects.")
        clusters: Any = None if cluster is None else np.asarray(cluster, np.int32)
        if clusters is not None and (len(clusters) != count or clusters.min() < 0):
            raise ValueError(
                f"cluster must number each of the {count} subjects' clusters from zero."
            )
        arrays: tuple[Any, Any, Any] = subjects, previous, times - times[previous]
        n_blocks = count if clusters is None else int(clusters.max()) + 1
        schedule: tuple[Any, ...] = ()
        if visits is not None:
            planned = np.asarray(visits, float)
            nearest = np.searchsorted((planned[1:] + planned[:-1]) / 2, times)
            schedule = np.where(stray, len(planned), nearest).astype(np.int32), planned
        return Layout(*arrays, clusters, count, n_blocks, *schedule)

    @property
    def n_visits(self) -> int:
        return 1 if self.visit_times is None else len(self.visit_times)

    @property
    def block_of_subjects(self) -> np.ndarray:
        """Each subject's block, for work on the host."""
        return np.arange(self.n_subjects) if self.cluster is None else np.asarray(self.cluster)

    @property
    def cell(self) -> tuple[Any, Any]:
        """Each row's place in a table of subjects by visits."""
        return self.subject, 0 * self.subject if self.visit is None else self.visit

    @property
    def repeats_a_visit(self) -> bool:
        """Whether some subject has two rows at one visit, for work on the host."""
        subject, visit = self.cell
        cells = subject.astype(np.int64) * self.n_visits + visit
        return bool(np.bincount(cells).max() > 1)

    @property
    def seen(self) -> Bool[Array, "subjects visits"]:
        return self.by_visit(jnp.ones(len(self.subject)))[1]

    def by_visit(
        self, values: Float[Array, " rows"]
    ) -> tuple[Float[Array, "subjects visits"], Bool[Array, "subjects visits"]]:
        """Return each subject's mean at each visit, and whether there is any."""
        empty = jnp.zeros((self.n_subjects, self.n_visits), values.dtype)
        counts = empty.at[self.cell].add(1, mode="drop")
        return safe_divide(empty.at[self.cell].add(values, mode="drop"), counts), counts > 0

    def filled(
        self, values: Float[Array, " rows"], weights: Float[Array, " subjects"]
    ) -> Float[Array, "subjects visits"]:
        """As `by_visit`, but a gap takes its visit's mean plus the subject's own offset."""
        table, seen = self.by_visit(values)
        counted = weights[:, None] * seen
        usual = safe_divide(jnp.sum(counted * table, axis=0), jnp.sum(counted, axis=0))
        offset = safe_divide(jnp.sum(seen * (table - usual), axis=1), jnp.sum(seen, axis=1))
        return jnp.where(seen, table, usual + offset[:, None])

    def weighted_by_visit(self, weights: Float[Array, "subjects visits"]) -> Layout:
        by_row = weights[self.cell]
        return replace(self, importance=jnp.where(by_row > 0, by_row, 1))

    def mean_by_subject(self, values: Float[Array, " rows"]) -> Float[Array, " subjects"]:
        weights = jnp.ones_like(values) if self.importance is None else self.importance
        return safe_divide(self.sum_by_subject(weights * values), self.sum_by_subject(weights))

    def mean_by_block(self, values: Float[Array, "subjects p"]) -> Float[Array, "blocks p"]:
        if self.cluster is None:
            return values
        members = self.sum_by_block(jnp.ones((len(values), 1), values.dtype))
        return safe_divide(self.sum_by_block(values), members)

    def sum_by_subject(self, values: Float[Array, "rows ..."]) -> Float[Array, "subjects ..."]:
        """Add up values by row within each subject."""
        return jax.ops.segment_sum(values, self.subject, self.n_subjects)

    def sum_by_block(self, values: Float[Array, "subjects ..."]) -> Float[Array, "blocks ..."]:
        """Add up values by subject within each block."""
        if self.cluster is None:
            return values
        return jax.ops.segment_sum(values, self.cluster, self.n_blocks)

    def to_subjects(self, values: Float[Array, "blocks ..."]) -> Float[Array, "subjects ..."]:
        """Give each subject their block's value."""
        return values if self.cluster is None else jnp.asarray(values)[self.cluster]

    def to_rows(self, values: Float[Array, "blocks ..."]) -> Float[Array, "rows ..."]:
        """Give each row its block's value."""
        return jnp.asarray(self.to_subjects(values))[self.subject]
