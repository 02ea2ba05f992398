"""Co-data: what is known about the features, matched to columns and encoded for the core."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jaxite.core import CoData, Grouping, Smooth
from jaxite.errors import InputError, examples
from jaxite.inputs.cells import means_numbers, read_labels, read_numbers
from jaxite.inputs.matrix import Features, as_column, is_table
from jaxite.inputs.sets import GeneSets, match_sets
from jaxite.inputs.table import Table

MOST_GROUPS = 50_000
SPLINE_TERMS = 5
# Beyond this, a trend would give most of the prior variance to a handful of features.
LARGEST_SCORE = 2.0
UNGROUPED = "(no group)"


class EncodedCoData(NamedTuple):
    codata: CoData
    sources: list[tuple[Any, list[Any], np.ndarray | None]]
    """Each one's name, and its groups or else the cells with its least and its greatest value."""
    labels: list[Any]
    """One for each group; with several groupings, a pair of the grouping and the group."""
    sizes: np.ndarray
    """The number of penalised features in each group."""
    shares: np.ndarray
    """The share of a listed group's members that are columns of X; NaN for other groups."""


class _Memberships(NamedTuple):
    """Features with the same groups share a pattern."""

    pattern: np.ndarray
    groups_of: list[tuple[int, ...]]
    labels: list[Any]
    shares: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        counts = np.bincount(self.pattern, minlength=len(self.groups_of))
        groups = np.fromiter((group for each in self.groups_of for group in each), int)
        return np.bincount(groups, np.repeat(counts, list(map(len, self.groups_of)))).astype(int)


def _are_collections(values: Any) -> bool:
    kinds = list | tuple | set | frozenset | range | np.ndarray | pd.Index | pd.Series
    return bool(values) and all(isinstance(value, kinds) for value in values)


def _key_column(columns: dict[Any, pd.Series], features: Features) -> Any:
    """Return the name of the column of co-data that holds the features' names, or None."""
    text = {name: column for name, column in columns.items() if column.dtype.kind == "O"}
    for name, column in text.items():
        if column.isin(features.names or []).mean() > 0.5:
            return name
    # Text that never repeats is no grouping: it names the features, though not as X does.
    for name, column in text.items():
        keyless = len(columns) > 1 and column.index.dtype.kind in "iu"
        if keyless and column.is_unique and not means_numbers(column):
            return name
    return None


def _sources(argument: str, given: Any, features: Features) -> dict[Any, Any]:
    """Split a table of co-data into its columns, indexed by feature where it names them."""
    if given is None:
        return {}
    if isinstance(given, list | tuple) and any(isinstance(part, Mapping) for part in given):
        parts = [each for part in given for each in _sources(argument, part, features).items()]
        repeated = pd.Index([name for name, _ in parts]).duplicated(keep=False)
        return {
            f"{name} {i + 1}" if repeated[i] else name: own for i, (name, own) in enumerate(parts)
        }
    if isinstance(given, GeneSets):
        return {"gene sets": given.among(features)}
    if isinstance(given, np.ndarray) and given.ndim == 2:
        given = pd.DataFrame(given)
    if not is_table(given):
        return {argument: given}
    table = Table.of(given)
    columns = {name: table[name] for name in table.names}
    if (key := _key_column(columns, features)) is None:
        return columns
    return {name: part.set_axis(columns[key]) for name, part in columns.items() if name != key}


def _per_feature(name: Any, values: Any, features: Features) -> pd.Series:
    """Return a value for each penalised feature."""
    wanted = features.penalized
    if features.are_named_by(values):
        return features.lookup(str(name), values, wanted)
    if np.ndim(values) == 1 and len(values) == len(wanted):
        return as_column(str(name), values, len(wanted))
    return as_column(str(name), values, features.count).iloc[wanted]


def _plain_groups(column: pd.Series) -> _Memberships:
    codes, _, labels = read_labels(column)
    if (codes < 0).any():
        codes, labels = np.where(codes < 0, len(labels), codes), [*labels, UNGROUPED]
    groups_of: list[tuple[int, ...]] = [(group,) for group in range(len(labels))]
    return _Memberships(codes, groups_of, labels, np.full(len(labels), np.nan))


def _listed_groups(members: Mapping[Any, Any], features: Features) -> _Memberships:
    labels = sorted(members, key=lambda label: (isinstance(label, str), label))
    groups_of: list[list[int]] = [[] for _ in range(features.count)]
    places, shares = match_sets({label: members[label] for label in labels}, features)
    for group, own in enumerate(places):
        for place in own.tolist():
            groups_of[place].append(group)
    patterns: dict[tuple[int, ...], int] = {}
    own = (tuple(groups_of[place]) or (len(labels),) for place in features.penalized)
    pattern = np.array([patterns.setdefault(groups, len(patterns)) for groups in own])
    if (len(labels),) in patterns:
        labels, shares = [*labels, UNGROUPED], np.append(shares, np.nan)
    return _Memberships(pattern, list(patterns), labels, shares)


def _read_grouping(name: Any, given: Any, features: Features) -> _Memberships:
    if isinstance(given, list | tuple) and _are_collections(given):
        given = dict(enumerate(given))
    if isinstance(given, Mapping) and _are_collections(given.values()):
        return _listed_groups(given, features)
    column = _per_feature(name, given, features)
    if column.dtype.kind == "f" and (column.dropna() % 1).any() and column.nunique() > 20:
        raise InputError(
            f"{name} looks continuous. Pass continuous co-data as codata=, not groups=."
        )
    return _plain_groups(column)


def _smooth_basis(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """B-splines of the normal scores, which ignore units and spread out the extremes.

    Features with no value share a term of their own. Also return where the two extremes are.
    """
    from scipy.interpolate import BSpline  # It is slow to load, and only this needs it.

    values = pd.Series(read_numbers(column, advice="Pass categories as groups=, not codata=."))
    seen = values.notna().to_numpy()
    if values.nunique() < 2:
        raise InputError(f"Co-data {column.name!r} must take at least two values.")
    scores = ndtri((values.rank().to_numpy()[seen] - 0.5) / seen.sum())
    scores = scores.clip(-LARGEST_SCORE, LARGEST_SCORE)
    knots = np.arange(-2.0, SPLINE_TERMS + 1)
    position = (scores - scores.min()) / np.ptp(scores) * (SPLINE_TERMS - 2)
    basis = np.zeros((len(values), SPLINE_TERMS + int(not seen.all())))
    splines = BSpline.design_matrix(position, knots, 2).toarray()
    # Stretch the splines along the scores, so that the prior has a trend with a slope of its own.
    trend = np.linalg.lstsq(splines, scores - scores.mean())[0]
    stretch = np.eye(SPLINE_TERMS) + np.outer(trend, trend) / (1 + np.sqrt(1 + trend @ trend))
    basis[seen, :SPLINE_TERMS] = splines @ stretch
    basis[~seen, -1] = 1
    return basis, np.array([values.argmin(), values.argmax()])


def read_codata(groups: Any, continuous: Any, features: Features, width: int) -> EncodedCoData:
    """Encode the co-data for a matrix of `width` columns, which may be padded."""
    groupings = {
        name: _read_grouping(name, given, features)
        for name, given in _sources("groups", groups, features).items()
    }
    bases = {
        name: _smooth_basis(_per_feature(name, given, features))
        for name, given in _sources("codata", continuous, features).items()
    }
    labels = [
        label if len(groupings) == 1 else (name, label)
        for name, grouping in groupings.items()
        for label in grouping.labels
    ]
    if len(labels) > MOST_GROUPS:
        raise InputError(
            f"There are {len(labels):,} groups, such as {examples(labels)}; the limit is "
            f"{MOST_GROUPS:,}."
        )

    cell = np.zeros(len(features.penalized), np.int64)
    for grouping in groupings.values():
        cell = pd.factorize(cell * len(grouping.groups_of) + grouping.pattern, sort=True)[0]
    if bases:
        cell = np.arange(len(cell))
    example = np.unique(cell, return_index=True)[1]
    sources: list[Any] = []
    for grouping in groupings.values():
        members = [grouping.groups_of[pattern] for pattern in grouping.pattern[example].tolist()]
        cells = np.repeat(np.arange(len(example)), [len(each) for each in members])
        pairs: Any = cells, np.fromiter((group for each in members for group in each), int)
        sources.append(Grouping(*pairs, size=len(grouping.labels)))
    sources += [Smooth(basis) for basis, _ in bases.values()]  # pyright: ignore[reportArgumentType]
    by_column: Any = np.zeros(width, np.int32)
    by_column[features.penalized] = cell
    return EncodedCoData(
        CoData(by_column, tuple(sources), len(example)),
        [
            *((name, grouping.labels, None) for name, grouping in groupings.items()),
            *((name, [], extremes) for name, (_, extremes) in bases.items()),
        ],
        labels,
        sizes=np.array([size for each in groupings.values() for size in each.sizes], int),
        shares=np.array([share for each in groupings.values() for share in each.shares], float),
    )
