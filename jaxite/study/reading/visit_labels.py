"""Visits that are named, such as `Week 12` or `VIS1`, as times."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxite.errors import InputError, examples
from jaxite.inputs.cells import label, number

# A hyphen that touches a word, as in `Week-12`, is part of the wording and no minus sign.
_NUMBERED = re.compile(r"(\D*?)((?:(?<![^\s_(])-)?\d+(?:\.\d+)?)(?:(?:st|nd|rd|th)\b)?(\D*)")
_REDCAP_ARM = re.compile(r"_arm_\d+$| \(arm \d+[^()]*\)$")
_BASELINE_WORDS = "baseline", "bl"

OtherVisits = tuple[tuple[str, float | None], ...]


def _key(name: Any) -> str:
    return _REDCAP_ARM.sub("", label(name).casefold().replace("\u2212", "-"))


def _split(name: Any) -> tuple[str | None, float]:
    """Return a label's wording and its number. The wording of a bare number is empty."""
    if not np.isnan(number(name)):
        return "", number(name)
    if not (parts := _NUMBERED.fullmatch(_key(name))):
        return None, np.nan
    words = re.findall(r"[^\s_.:#]+", f"{parts[1]} {parts[3]}")
    return " ".join(word.removesuffix("s") or word for word in words), float(parts[2])


def learn_labels(
    column: Hashable, names: Sequence[str], measured: np.ndarray, baseline: Any
) -> tuple[str, OtherVisits]:
    """Return the wording that numbered visits share, and the time of each other visit.

    A baseline with a name of its own is at time zero. Any other visit of another wording has no
    time, which does no harm unless an outcome was `measured` at it.
    """
    starts = {*_BASELINE_WORDS, *([_key(baseline)] if isinstance(baseline, str) else [])}
    used = [name for name, has_outcome in zip(names, measured, strict=True) if has_outcome]
    later = [name for name in used if _key(name) not in starts] or used
    if unnumbered := [name for name in later if _split(name)[0] is None]:
        raise InputError(
            f"The visits {examples(unnumbered)} of {column!r} have no single number to give their "
            "time. Give each visit as a number, such as its week, or drop those rows. A visit "
            "before treatment may keep its name, if you give that in baseline=."
        )
    wordings = {_split(name)[0] or "": name for name in later}
    if len(wordings) > 1:
        raise InputError(
            f"The visits of {column!r} mix units or wordings, as in "
            f"{examples(wordings.values())}. Give them all in one unit, such as weeks."
        )
    wording = next(iter(wordings), "")
    others = {_key(name): name for name in names if _split(name)[0] != wording}
    at_zero = [name for key, name in others.items() if key in starts]
    at_zero += [name for name in names if _split(name) == (wording, 0)][:1]
    if len(at_zero) > 1:
        raise InputError(
            f"The visits {examples(at_zero)} of {column!r} would share time 0. Give each visit "
            "as a number."
        )
    return wording, tuple((key, 0.0 if key in starts else None) for key in others)


def label_times(
    column: Hashable, names: Sequence[Any], wording: str, others: OtherVisits
) -> np.ndarray:
    """Return each label's time, or NaN for a visit that is known to have none."""
    known, times = dict(others), []
    for name in names:
        own, time = _split(name)
        if _key(name) not in known and own not in (wording, ""):
            raise InputError(
                f"The visit {name!r} is not named like those of {column!r} in the study, such as "
                f"{f'{wording} 2'.strip()!r}. Name it alike, or give its time as a number."
            )
        times.append(known.get(_key(name), time))
    return np.array(times, float)
