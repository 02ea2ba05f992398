"""Simulated data and independent checks, in plain NumPy."""

import numpy as np
import pandas as pd
from scipy.optimize import lsq_linear
from scipy.special import expit
from scipy.stats import chi2

import jaxite

FAMILIES = ["gaussian", "logistic"]


def regression(seed, n=60, p=12, family="gaussian", correlation=0.3):
    random = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * random.normal(size=(n, p))
    X += np.sqrt(correlation) * random.normal(size=(n, 1))
    signal = X[:, :4] @ [1.0, -1.0, 0.5, 0.5] + 0.3
    if family == "gaussian":
        return X, signal + random.normal(size=n)
    return X, (random.random(n) < expit(signal)).astype(float)


def optimality(
    X, y, coef, intercept, penalty, l1_ratio=1, family="gaussian", weights=None, offset=0
):
    """The largest violation of the elastic net's optimality conditions."""
    coef, weights = np.asarray(coef, float), np.ones(len(y)) if weights is None else weights
    predictor = X @ coef + float(intercept) + offset
    slopes = (
        weights * ((predictor if family == "gaussian" else expit(predictor)) - y) / weights.sum()
    )
    held = np.isinf(penalty) & np.ones(len(coef), bool)
    penalty = np.where(held, 0, penalty)
    gradient = slopes @ X + penalty * (1 - l1_ratio) * coef
    active = np.abs(gradient + penalty * l1_ratio * np.sign(coef))
    violation = np.where(coef != 0, active, np.abs(gradient) - penalty * l1_ratio)
    return max(np.where(held, np.abs(coef), violation).max(), abs(slopes.sum()))


def finite_difference(function, point, direction, step=1e-5):
    ahead, behind = (np.asarray(function(point + sign * step * direction)) for sign in (1, -1))
    return (ahead - behind) / (2 * step)


def dense_covariance(subject, cluster, time, covariance):
    """The correlation matrix of all rows, from its definition."""
    same_subject = subject[:, None] == subject
    gap = np.abs(time[:, None] - time)
    serial = np.exp(-gap / covariance.timescale) if covariance.timescale else np.eye(len(time))
    own = covariance.subject + (1 - covariance.cluster - covariance.subject) * serial
    return covariance.cluster * (cluster[:, None] == cluster) + same_subject * own


def long_trial(subjects, table, outcome, visits):
    """Repeat one row per subject over visits. `outcome` is subjects by visits."""
    long = table.loc[table.index.repeat(len(visits))].reset_index(drop=True)
    return long.assign(
        id=np.repeat(np.arange(subjects), len(visits)),
        visit=np.tile(visits, subjects),
        y=outcome.ravel(),
    )


def small_trial(seed=0, subjects=80):
    """A randomised trial with three visits, whose effect is 1 + 2 x - 1.5 [site is c]."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "arm": random.permutation(np.resize(["drug", "placebo"], subjects)),
            "x": random.normal(size=subjects),
            "z": random.normal(size=subjects),
            "site": random.choice(list("abc"), subjects),
        }
    )
    effect = 1 + 2 * table.x - 1.5 * (table.site == "c")
    mean = table.x + table.z + ((table.arm == "drug") - 0.5) * effect
    mean += 0.4 * random.normal(size=subjects)
    visits = np.array([1, 2, 4])
    outcome = mean.to_numpy()[:, None] + 0.2 * visits + 0.4 * random.normal(size=(subjects, 3))
    return long_trial(subjects, table, outcome, visits)


def oracle_stderr(table, treated="drug", control="placebo"):
    """The standard errors of the effect's terms in a `small_trial`, by GLS with the true model."""
    table = table[table.arm.isin([treated, control])]
    terms = table[["visit", "x", "z"]].assign(
        intercept=1, **{f"site[{site}]": table.site == site for site in "bc"}
    )
    half, main = (table.arm == treated).to_numpy() - 0.5, terms.to_numpy(float)
    X = np.hstack([half[:, None] * main, main]).reshape(-1, 3, 12)
    information = np.einsum("sva,vw,swb->ab", X, np.linalg.inv(0.4**2 * (1 + np.eye(3))), X)
    return pd.Series(np.sqrt(np.diag(np.linalg.inv(information)))[:6], terms.columns)


def assert_nearly_as_precise_as_the_oracle(errors):
    """Take the errors of independent trials (rows), each in units of its `oracle_stderr`.

    Chance gives a mean square of 1, and a lasso that shrinks by a standard error adds 1 more.
    A term of that precision fails less than once in a thousand runs.
    """
    mean_square = (pd.DataFrame(errors) ** 2).mean(skipna=False)
    assert (mean_square < 2 * chi2.ppf(0.999, len(errors)) / len(errors)).all(), mean_square


def study_of(table, **changes):
    roles = dict(
        outcome="y",
        treatment="arm",
        treated="drug",
        covariates=["x", "z", "site"],
        subject="id",
        time="visit",
        propensity=0.5,
        higher_is_better=True,
    )
    return jaxite.Study(table, **roles | changes)


def generalized_lasso(gram, cross, operator):
    """Minimise `b' gram b / 2 - cross' b + |operator b|_1`, through its dual in a box."""
    whiten = np.linalg.inv(np.linalg.cholesky(gram))
    dual = lsq_linear(whiten @ operator.T, whiten @ cross, (-1, 1), "bvls", tol=1e-14).x
    return np.linalg.solve(gram, cross - operator.T @ dual)


def cohort_with_predictions(seed=0, n=240):
    """An observational study whose effect is 1 + x, with rough predictions of everything."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n))
    arm = 1 * (random.random(n) < expit(0.7 * x))
    y = x + z + arm * (1 + x) + random.normal(size=n)
    predictions = dict(y0=0.8 * x + z, y1=1.2 + 2 * x, p=expit(0.6 * x), fold=np.arange(n) % 4)
    return pd.DataFrame(dict(x=x, z=z, arm=arm, y=y, **predictions))


def three_arm_trial(seed=0, subjects=120):
    """Against placebo, the effect of "low" is 2 x and that of "high" is 1 - 2 z."""
    table = small_trial(seed, subjects)
    x, z, drug = table.x, table.z, table.arm == "drug"
    untreated = table.y - (drug - 0.5) * (1 + 2 * x - 1.5 * (table.site == "c"))
    arm = np.array(["placebo", "low", "high"])[table.id % 3]
    return table.assign(
        arm=arm, y=untreated + (arm == "low") * 2 * x + (arm == "high") * (1 - 2 * z)
    )


def three_arm_study(table=None, **changes):
    roles = dict(treated=None, control="placebo", propensity="randomized")
    return study_of(three_arm_trial() if table is None else table, **roles | changes)


HOSTILE = ["<script>alert(1)</script>", "=1+1", "$x^$", "[red]", "\x1b[2J"]


def hostile_trial():
    """`small_trial`, with names and labels that a page, a figure or a terminal might act on."""
    script, formula, mathematics, markup, escape = HOSTILE
    table = small_trial()
    table = table.replace({"drug": formula, "placebo": markup, "b": escape, "c": script})
    roles = dict(treated=formula, covariates=[mathematics, "z", "site"])
    return table.rename(columns={"x": mathematics}), roles
