"""Finding the visits in the time columns that trials really have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxite import InputError
from jaxite.study.design.schedule import find_schedule
from tests import designs

DAYS, WINDOWS = np.array([7, 14, 28, 56, 84, 168]), np.array([1, 2, 3, 7, 7, 14])
SEEDS = pytest.mark.parametrize("seed", range(10))


def attend(random, days=DAYS, windows=WINDOWS, n=300):
    return 1.0 * random.integers(days - windows, days + windows + 1, (n, len(days)))


def found(times, kept=True):
    """Return the visits, and how many outcomes are left out."""
    subject, visit = np.nonzero(~np.isnan(times) & kept)
    schedule = find_schedule(subject, times[subject, visit])
    return schedule.visits, schedule.strays(subject, times[subject, visit]).sum()


@SEEDS
@pytest.mark.parametrize("trouble", ["none", "gaps", "dropout", "mostly on the day", "real times"])
def test_windows_of_unequal_width(seed, trouble):
    random = np.random.default_rng(seed)
    times, chance = attend(random), random.random((300, 6))
    kept = {"gaps": chance > 0.35, "dropout": np.cumprod(chance > [0, *[0.4] * 5], axis=1) > 0}
    if trouble == "mostly on the day":
        times = np.where(chance < 0.8, DAYS, times)
    visits, lost = found(
        times + (trouble == "real times") * (chance - 0.5), kept.get(trouble, True)
    )
    assert (abs(visits - DAYS) < WINDOWS / 2).all()
    assert lost == 0


@SEEDS
@pytest.mark.parametrize("share", [0.05, 0.12, 0.25])
@pytest.mark.parametrize("exact", [False, True])
def test_unscheduled_visits_make_no_visit(seed, share, exact):
    random = np.random.default_rng(seed)
    extra = np.where(random.random(300) < share, random.integers(8, 168, 300) + 0.5, np.nan)
    visits, lost = found(np.column_stack([attend(random, windows=WINDOWS * (not exact)), extra]))
    assert (abs(visits - DAYS) <= WINDOWS / 4 * (not exact)).all()
    assert 0 < lost < np.sum(~np.isnan(extra))


@SEEDS
def test_a_late_visit_with_a_window_after_exact_ones(seed):
    days = np.array([1, 2, 3, 7, 14, 180])
    visits, lost = found(attend(np.random.default_rng(seed), days, 14 * (days > 100)))
    assert_allclose(visits, days, rtol=0.02)
    assert lost == 0


@SEEDS
def test_one_visit_keeps_those_who_come_early_or_late(seed):
    random = np.random.default_rng(seed)
    times = np.where(random.random((300, 1)) < 0.6, 84, attend(random, np.array([84]), 14))
    assert found(times) == (84, 0)


def test_a_last_visit_that_few_reach_still_counts():
    kept = np.arange(300)[:, None] < [300, 200, 120, 28]
    visits, lost = found(np.tile([4.0, 8, 12, 24], (300, 1)), kept)
    assert (visits.tolist(), lost) == ([4, 8, 12, 24], 0)


@pytest.mark.parametrize("count", [3, 10, 60])
def test_irregular_times_and_diaries_get_a_few_windows(count):
    irregular = np.random.default_rng(0).uniform(0, 100, (300, count))
    for times in irregular, np.tile(np.arange(30.0), (300, 1)):
        visits, lost = found(times)
        assert 2 <= len(visits) <= 8
        assert visits.mean() == pytest.approx(times.mean(), rel=0.15)
        assert lost == 0


def test_an_event_that_ends_the_record_is_no_dropout():
    table = designs.trial(0)
    table["y"] = (table.y > 3).groupby(table.id).cummax() * 1
    assert designs.study(table).arrays().complete
    with pytest.raises(InputError, match="give those subjects 1 at every later visit"):
        designs.study(designs.with_dropout(table, table.y, 0))
