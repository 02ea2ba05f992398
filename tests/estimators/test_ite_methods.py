"""The comparison methods and the forms of the effect, against dense algebra and known truths."""

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import jaxite
from jaxite import ITE, EffectFunction, InputError, Study
from tests.support import (
    assert_nearly_as_precise_as_the_oracle,
    generalized_lasso,
    oracle_stderr,
    small_trial,
    study_of,
)

TABLE = small_trial().assign(p=lambda t: expit(0.2 * t.x))
STUDY = study_of(TABLE, covariates=["x", "z"], propensity="p")
TREATED, Y, P = (column.to_numpy() for column in (TABLE.arm == "drug", TABLE.y, TABLE.p))
TERMS = np.column_stack([np.ones(240), TABLE[["visit", "x", "z"]]])
BY_VISIT = np.column_stack([np.tile(np.eye(3), (80, 1)), TERMS[:, 2:]])
HALF, WEIGHTS = (TREATED - 0.5)[:, None], 1 / np.where(TREATED, P, 1 - P)
MATRIX = np.array([[1.0, 0.5, 0.2], [0.5, 2.0, 0.9], [0.2, 0.9, 3.0]])


def gls(X, y, weights=WEIGHTS):
    precision = np.kron(np.eye(80), np.linalg.inv(MATRIX)) * weights
    return np.linalg.solve(X.T @ precision @ X, X.T @ precision @ y)


UNPENALIZED = {
    "unaugmented": lambda: gls(HALF * TERMS, Y),
    "full": lambda: gls(np.hstack([HALF * TERMS, TERMS]), Y, 1)[:4],
    "a-learning": lambda: gls((TREATED - P)[:, None] * TERMS, Y - TERMS @ gls(TERMS, Y, 1), 1),
}


@pytest.mark.parametrize("method", UNPENALIZED)
def test_each_method_minimises_its_stated_loss(method):
    fit = ITE(method, covariance=MATRIX, penalty=0).fit(STUDY)
    assert_allclose(fit.coef_, UNPENALIZED[method](), atol=1e-7)


def test_a_supplied_main_effect_is_subtracted():
    main = TABLE.x + TABLE.z**2
    fit = ITE(covariance=MATRIX, penalty=0, main_effect=main).fit(STUDY)
    assert_allclose(
        fit.predict(TABLE), BY_VISIT @ gls(HALF * BY_VISIT, Y - main.to_numpy()), atol=1e-7
    )


def test_time_varying_modifiers():
    terms = np.hstack([TERMS, TERMS[:, 2:] * TERMS[:, 1:2]])
    fit = ITE(effect="time-varying", covariance=MATRIX, penalty=0, main_effect="linear").fit(STUDY)
    expected = gls(np.hstack([HALF * terms, terms]), Y)[:6]
    assert list(fit.coef_.index[4:]) == ["x:visit", "z:visit"]
    assert_allclose(fit.coef_, expected, atol=1e-7)
    assert_allclose(fit.predict(TABLE), terms @ expected, atol=1e-7)


def test_the_fused_fit_matches_an_independent_convex_solver():
    fit = ITE("fused", penalty=0.02, fusion=2).fit(STUDY)
    covariates = TABLE[["x", "z"]].to_numpy()
    scaled = np.column_stack([np.ones(240), covariates - covariates.mean(axis=0)]) * HALF
    weights = WEIGHTS / WEIGHTS.sum()
    # Each term has norm one, on average over the visits.
    norms = np.sqrt(weights @ scaled**2 / 3)
    X = np.repeat(scaled / norms, 3, axis=1) * np.tile(np.eye(3), (80, 3))
    block = np.vstack([np.eye(3), 2 * np.diff(np.eye(3), axis=0)])
    operator = 0.02 * Y.std() * np.kron(np.eye(3)[1:], block)
    expected = generalized_lasso(X.T * weights @ X, X.T @ (weights * Y), operator)
    assert_allclose(fit.predict(TABLE) * HALF[:, 0], X @ expected, atol=1e-4)
    assert fit.coef_["x:visit[1]"] == fit.coef_["x:visit[2]"] != 0
    averaged = fit.predict(TABLE.drop(columns="visit"))
    assert_allclose(averaged, np.repeat(fit.predict(TABLE).reshape(80, 3).mean(axis=1), 3))


def test_outcome_weighting_gives_a_rule_and_says_so():
    fit = ITE("owl", covariance=MATRIX, penalty=0).fit(STUDY)
    residual = (Y - TERMS @ gls(TERMS, Y)).reshape(80, 3).mean(axis=1)
    peer = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-10, solver="newton-cholesky")
    peer.fit((HALF * TERMS)[::3, [0, 2, 3]], residual > 0, abs(residual) * WEIGHTS[::3])
    assert_allclose(fit.coef_.drop("visit"), peer.coef_[0], rtol=1e-5)
    assert np.mean((fit.recommend(TABLE) == "drug") == (0.5 + 2 * TABLE.x > 0)) > 0.85
    assert "not an effect size" in str(fit.summary())
    with pytest.raises(InputError, match="not an effect size"):
        fit.predict(TABLE)


def linear(params, covariates, time):
    return params[0] + params[1] * time + covariates @ params[2:]


def test_a_linear_function_or_regressor_finds_the_linear_fit():
    settings = dict(covariance=MATRIX, penalty=0, main_effect="linear")
    expected = gls(np.hstack([HALF * TERMS, TERMS]), Y)[:4]
    fit = ITE(effect=EffectFunction(linear, jnp.zeros(4)), **settings).fit(STUDY)
    assert_allclose(fit.effect_.params, expected, atol=1e-5)
    assert_allclose(fit.predict(TABLE), TERMS @ expected, atol=1e-5)
    # The regressor minimises the loss itself, whatever penalty the linear stage had.
    main = TABLE.x + TABLE.z
    fit = ITE(effect=LinearRegression(), covariance=MATRIX, penalty=9, main_effect=main).fit(STUDY)
    slopes = gls(HALF * BY_VISIT, Y - main.to_numpy())[3:]
    assert_allclose(fit.effect_.models[0].coef_, slopes, atol=1e-7)


@pytest.mark.slow
def test_flexible_effects_beat_a_linear_one_on_a_curved_truth():
    study = jaxite.simulate(n=200, effect="nonlinear-continuous").study(
        covariates=["x1", "x2", "x3", "x8", "x10"]
    )
    new = jaxite.simulate(n=1000, effect="nonlinear-continuous", seed=1)

    def cubic(params, covariates, time):
        return linear(params[:7], covariates, time) + params[7:] @ jnp.append(
            covariates**2, covariates**3
        )

    trained = EffectFunction(cubic, np.zeros(17), optax.adam(0.05), steps=1500, weight_decay=1e-6)
    fits = [
        ITE(effect=effect).fit(study)
        for effect in ("linear", "spline", trained, RandomForestRegressor())
    ]
    line, spline, own, forest = (
        jaxite.ape(fit.predict(new.table).reshape(-1, 5), new.effects) for fit in fits
    )
    assert max(spline, own) < line / 2
    full = ITE("full").fit(study).predict(new.table)
    assert forest < 0.75 * jaxite.ape(full.reshape(-1, 5), new.effects)
    assert fits[1].coef_.filter(regex=r"x[12].spline").to_numpy().reshape(2, 5).any(axis=1).all()
    lasso = ITE("full", "spline").fit(study)
    chosen = (lasso.coef_.filter(like="spline") != 0).to_numpy().reshape(3, 5)
    assert chosen[:2].all()
    assert (chosen.all(axis=1) == chosen.any(axis=1)).all()
    beyond = new.subjects.head(3).assign(x1=[5, 6, 7], x2=0, x3=0, x8=0, x10=0)
    assert_allclose(np.diff(fits[1].predict(beyond), 2), 0, atol=1e-6)


def test_learners_stand_in_for_both_nuisances():
    learners = dict(main_effect=LinearRegression(), propensity_model=LogisticRegression())
    ite, study = ITE(folds=TABLE.id % 4, **learners), study_of(TABLE, propensity=None)
    assert_allclose(ite.fit(study).coef_[["x", "site[c]"]], [2, -1.5], atol=0.4)
    assert ite.n_folds_ == 4
    assert jaxite.bootstrap(ite, study, 4).selection_frequency["x"] == 1
    terms, errors = ["x", "site[c]"], []
    for table in map(small_trial, range(30)):
        coef = ite.fit(study_of(table, propensity=None)).coef_
        errors.append((coef[terms] - [2, -1.5]) / oracle_stderr(table)[terms])
    assert_nearly_as_precise_as_the_oracle(errors)


@pytest.mark.slow
def test_codata_help_to_find_many_weak_modifiers():
    errors, names = np.zeros(2), [f"g{i}" for i in range(60)]
    for seed in range(10):
        random = np.random.default_rng(seed)
        X, arm = random.normal(size=(100, 60)), np.arange(100) % 2
        truth = np.where(np.arange(60) < 10, random.choice([-0.5, 0.5], 60), 0)
        y = X[:, 0] + (arm - 0.5) * (X @ truth) + random.normal(size=100)
        study = Study(
            pd.DataFrame(X, columns=names).assign(arm=arm, y=y), "y", "arm", names, propensity=0.5
        )
        groups = {name: place // 10 for place, name in reversed(list(enumerate(names)))}
        errors += [
            np.sum((ITE(groups=given).fit(study).coef_[names] - truth) ** 2)
            for given in (groups, None)
        ]
    assert errors[0] < 0.7 * errors[1]


REFUSED = {
    "needs method='joint' or 'full'": dict(method="two-step", loss="logistic"),
    "outcome of 0 and 1": dict(loss="logistic"),
    "effect must be": dict(effect=linear),
    "symmetric and positive definite": dict(covariance=np.ones((3, 3))),
    "each of the visits 1.0, 2.0, 4.0": dict(covariance=np.eye(2)),
    "covariance='auto'": dict(dropout="weight", covariance="ar1"),
    "no use for a given main effect": dict(method="full", main_effect=TABLE.x),
    "need method='joint'": dict(method="full", groups=[0, 1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_settings_that_do_not_go_together(message):
    with pytest.raises(InputError, match=message):
        ITE(**REFUSED[message]).fit(STUDY)


@pytest.mark.slow
def test_a_spline_continues_as_a_line_and_leaves_a_binary_column_alone():
    table = small_trial()
    table = table.assign(y=table.y + 2 * (table.arm == "drug") * table.x**2, z=1 * (table.z > 0))
    model = ITE(effect="spline").fit(study_of(table))
    beyond = model.predict(pd.DataFrame({"x": [3, 4, 5, 6], "z": 1, "site": "a"}))
    assert_allclose(np.diff(beyond, 2), 0, atol=1e-8)
    assert model.coef_["x[spline 1]"] != 0
    assert "z[spline 1]" not in model.coef_


@pytest.mark.slow
@pytest.mark.parametrize("method", ["two-step-refit", "alrd"])
def test_the_authors_forms_take_their_main_effect_and_refit(method):
    arms = [np.linalg.lstsq(TERMS[own], Y[own])[0] for own in (TREATED, ~TREATED)]
    main = TERMS @ (np.mean(arms, axis=0) if method == "alrd" else gls(TERMS, Y))
    fit = ITE(method, covariance=MATRIX, penalty=0).fit(STUDY)
    assert_allclose(fit.coef_, gls(HALF * TERMS, Y - main), atol=1e-7)
    sparse = ITE(method, covariance=MATRIX, penalty=0.2).fit(STUDY).coef_
    assert sparse["z"] == 0
    # The lasso alone would take about 0.8 from it.
    assert sparse["x"] == pytest.approx(fit.coef_["x"], abs=0.2)


@pytest.mark.slow
def test_two_stages_regress_the_slopes_that_a_dense_mixed_model_predicts():
    random, time = np.random.default_rng(0), TABLE.visit.to_numpy()
    own = random.normal(size=(80, 2))[TABLE.id]
    y = (TABLE.z + own[:, 0] + HALF[:, 0] * time * (1 + TABLE.x + own[:, 1] / 2)).to_numpy()
    y = y + random.normal(size=240) / 2
    X, Z = np.column_stack([TERMS, HALF[:, 0] * time]), np.stack([time**0, HALF[:, 0] * time], 1)
    Z = block_diag(*Z.reshape(80, 3, 2))

    def mixed_model(params):
        root = np.array([[params[0], 0], params[1:3]])
        between = np.kron(np.eye(80), root @ root.T)
        precision = np.linalg.inv(Z @ between @ Z.T + np.exp(params[3]) * np.eye(240))
        coef = np.linalg.solve(X.T @ precision @ X, X.T @ precision @ y)
        weighted = precision @ (y - X @ coef)
        deviance = (y - X @ coef) @ weighted - np.linalg.slogdet(precision)[1]
        return deviance, coef[-1] + (between @ Z.T @ weighted)[1::2]

    slopes = mixed_model(minimize(lambda at: mixed_model(at)[0], [1, 0, 1, 0]).x)[1]
    fit = ITE("two-stage", penalty=0).fit(study_of(TABLE.assign(y=y), covariates=["x", "z"]))
    expected = np.linalg.lstsq(TERMS[::3, [0, 2, 3]], slopes)[0]
    assert_allclose(fit.coef_[["visit", "x:visit", "z:visit"]], expected, atol=1e-3)
    assert not fit.coef_[["intercept", "x", "z"]].any()


@pytest.mark.slow
def test_an_index_and_its_curve_are_recovered(tmp_path):
    random = np.random.default_rng(0)
    X, new = (pd.DataFrame(random.normal(size=(400, 6))).add_prefix("x") for _ in range(2))
    arm, effect = np.arange(400) % 2, "3 * sin(x0 - x1 + x2 / 2)"
    y = X.x3 + (arm - 0.5) * X.eval(effect) + random.normal(size=400) / 2
    study = Study(X.assign(arm=arm, y=y), "y", "arm", list(X), propensity=0.5)
    fit = ITE(effect="index").fit(study)
    weights = fit.index_.reindex(X.columns, fill_value=0)
    assert_allclose(weights / weights["x0"], [1, -1, 0.5, 0, 0, 0], atol=0.1)
    assert np.median(abs(fit.predict(new) - new.eval(effect))) < 0.25
    assert "The effect follows a curve in index." in str(fit.summary())
    jaxite.save(fit, tmp_path / "model")
    assert_allclose(jaxite.load(tmp_path / "model").predict(new), fit.predict(new))
    with pytest.raises(InputError, match="effect='index' needs"):
        ITE("two-step", effect="index").fit(study)
