"""Listed sets of features, such as pathways, matched to the columns of a matrix."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import label
from jaxite.inputs.matrix import Features

# Sets name genes that a panel lacks, and a genome has genes in no set. But if both shares that
# match are this small, the two sides spell their names differently.
LEAST_SHARE_OF_MEMBERS = 0.1
LEAST_SHARE_OF_COLUMNS = 0.25


class GeneSets(dict[Any, list[str]]):
    """A published collection, whose spelling and coverage are not the user's to correct."""

    def among(self, features: Features) -> dict[Any, list[str]]:
        """Spell members as the columns do, and leave out the sets that have none of those."""
        features.require_names("The collection of gene sets", next(iter(self.values()), []))
        names: list[Any] = features.names or []
        spelled = {label(name).casefold(): name for name in names} | {name: name for name in names}
        sets = {
            name: [spelled.get(each, spelled.get(each.casefold(), each)) for each in members]
            for name, members in self.items()
        }
        penalized = {names[place] for place in features.penalized}
        return {name: own for name, own in sets.items() if not penalized.isdisjoint(own)} or sets


def _spellings(members: Iterable[Any], columns: Iterable[Any]) -> str:
    return (
        f"Unmatched members are named like {examples(members, 3)}, and X's columns like "
        f"{examples(columns, 3)}."
    )


def _refuse_other_spellings(members: Iterable[Any], names: list[Any]) -> None:
    listed, columns = dict.fromkeys(members), dict.fromkeys(names)
    unknown = [member for member in listed if member not in columns]
    unlisted = [name for name in columns if name not in listed]
    matched = len(listed) - len(unknown)
    folded = {label(name).casefold(): name for name in unlisted}
    near = {
        member: folded[key] for member in unknown if (key := label(member).casefold()) in folded
    }
    if near:
        raise InputError(
            f"{len(near)} of the groups' members differ from a column of X only by case, spaces "
            f"or type. {_spellings(near, near.values())} Spell them alike."
        )
    if matched < min(LEAST_SHARE_OF_MEMBERS * len(listed), LEAST_SHARE_OF_COLUMNS * len(names)):
        found = f"Only {matched} of the groups' {len(listed)} members are columns of X."
        raise InputError(
            f"{found if matched else 'No group holds any column of X.'} "
            f"{_spellings(unknown, unlisted)} Spell them alike, or list only members that X has."
        )


def match_sets(sets: Mapping[Any, Any], features: Features) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each set's columns, and the share of its members that those are."""
    places, unknown, by_name = [], [], []
    for name, members in sets.items():
        found, absent = features.find(f"Group {name!r}", members)
        places.append(np.unique(found))
        unknown.append(absent)
        by_name += [*absent, *(features.names[place] for place in found)] if features.names else []
    if features.names and any(map(len, unknown)):
        _refuse_other_spellings(by_name, features.names)
    empty = [i for i, own in enumerate(places) if np.isin(own, features.unpenalized).all()]
    if empty:
        labels, absent = list(sets), [member for i in empty for member in unknown[i]]
        advice = "Drop those groups."
        if absent and features.names:
            advice = f"{_spellings(absent, features.names)} Spell them alike, or drop those groups."
        raise InputError(
            f"No penalised column of X is in {len(empty)} of the groups: "
            f"{examples(labels[i] for i in empty)}. {advice}"
        )
    sizes = np.array(list(map(len, places)))
    return places, sizes / (sizes + [absent.nunique() for absent in unknown])
