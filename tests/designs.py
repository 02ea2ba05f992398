"""Trials with the troubles that real ones have, each with a known effect."""

import numpy as np
import pandas as pd
from scipy.special import expit

import jaxite

COVARIATES = ["x1", "x2", "x3"]


def trial(seed, n=200, visits=(1, 2, 3, 4), course=1.0, slope=0.0, treated=0.5):
    """A long table whose effect is `course` at each visit, plus `slope` times x1."""
    random, count = np.random.default_rng(seed), len(visits)
    X, arm = random.normal(size=(n, 3)), 1 * (random.permutation(n) < treated * n)
    level = X @ [1, 0.5, 0] + random.normal(size=n)
    effect = np.ones(count) * course + slope * X[:, :1]
    y = level[:, None] + 0.3 * np.arange(1, count + 1) + arm[:, None] * effect
    y += random.normal(size=y.shape)
    subject = np.repeat(np.arange(n), count)
    return pd.DataFrame(X[subject], columns=COVARIATES).assign(
        id=subject, arm=arm[subject], visit=np.tile(visits, n), y=y.ravel()
    )


def study(table, **changes):
    roles = dict(subject="id", time="visit", propensity=0.5, higher_is_better=True)
    return jaxite.Study(table, "y", "arm", COVARIATES, **roles | changes)


def with_dropout(table, hazard, seed):
    """`hazard` is each row's chance of being the subject's last."""
    leaves = pd.Series(np.random.default_rng([seed, 7]).random(len(table)) < np.asarray(hazard))
    return table[(leaves.groupby(table.id.to_numpy()).cumsum() - leaves == 0).to_numpy()]


def worse_controls_leave(seed, n=200):
    """The effect at the last visit is -1."""
    table = trial(seed, n, course=-np.arange(1, 5) / 4)
    hazard = np.where(table.arm, 0.08, expit(table.y - 0.3 * table.visit - 2))
    return with_dropout(table, hazard, seed)


def plateau(seed, n=1000):
    """The effect is 0, 3, 4 and 4, with no modifier. Those with a high x1 leave."""
    table = trial(seed, n, (1, 2, 4, 12), np.array([0, 3, 4, 4]))
    return with_dropout(table, expit(1.5 * table.x1 - 1), seed)


def late_arm(seed):
    """The effect is 1. The outcome rises 0.1 a day, and the treated come four days later."""
    table = trial(seed, visits=(28, 56, 84, 112))
    day = table.visit + np.random.default_rng([seed, 7]).integers(-3, 4, 800) + 4 * table.arm
    return table.assign(visit=day, y=table.y + day / 10)


def unequal_clusters(seed):
    """The effect is 1 in clusters of 36 and -2 in clusters of 4, so 0.7 over subjects."""
    sizes = np.resize([4, 4, 36, 36], 40)
    cluster, table = np.repeat(np.arange(40), sizes), trial(seed, 800, [1], treated=0)
    shared = 0.3 * np.random.default_rng([seed, 7]).normal(size=40)
    arm = cluster % 2
    y = table.y + shared[cluster] + arm * np.where(sizes[cluster] == 36, 1, -2)
    return table.assign(cluster=cluster, arm=arm, y=y)


def within_chance(values, truth):
    """Say whether the mean of independent replicates is within 3.5 standard errors of the truth."""
    values = np.asarray(values, float)
    error = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return np.all(np.abs(values.mean(axis=0) - truth) < 3.5 * error)
