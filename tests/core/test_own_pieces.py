"""A researcher's own family, loss, covariance and method, against independent answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxite
from jaxite import core
from tests.support import finite_difference, regression, small_trial, study_of

X, Y = regression(0)
Y = Y + 30 * (np.arange(60) % 15 == 0)


class Huber(core.Family):
    def __init__(self, delta=1.0):
        self.delta = delta

    def loss(self, predictor, y):
        inside = jnp.clip(y - predictor, -self.delta, self.delta)
        return inside * (y - predictor - inside / 2)


class Bernoulli(core.Family):
    def loss(self, predictor, y):
        return jax.nn.softplus(predictor) - y * predictor


class Gamma(core.Family):
    def loss(self, predictor, y):
        return predictor + y * jnp.exp(-predictor)


def violation(X, slopes, coef, penalty):
    gradient = slopes @ X / len(X)
    worst = np.where(coef == 0, abs(gradient) - penalty, abs(gradient + penalty * np.sign(coef)))
    return max(worst.max(), abs(slopes.mean()))


@pytest.mark.parametrize(
    ("p", "scale", "level"),
    [
        *((12, scale, 0) for scale in (1e-3, 1, 30, 1000)),
        (12, 1, 1e4),
        *(pytest.param(400, scale, 0, marks=pytest.mark.slow) for scale in (1, 30)),
    ],
)
def test_a_huber_path_is_optimal_in_any_units(p, scale, level):
    X, y = regression(1, p=p)
    y = level + scale * (y + 30 * (np.arange(60) % 15 == 0))
    path = jax.device_get(core.elastic_net_path(X, y, family=Huber(), n_penalties=16, tol=1e-8))
    assert not path.status.any()
    assert abs(path.coef[0]).max() < 1e-6 * scale < abs(path.coef[1]).max()
    for penalty, coef, intercept in zip(*path[:3], strict=True):
        slopes = np.clip(X @ coef + intercept - y, -1, 1)
        assert violation(X, slopes, coef, penalty) < 1e-6 * path.penalties[0]


def test_a_loss_that_overflows_finds_its_intercept():
    y, weights = 1e-5 * np.exp(Y / 10), np.append(0, np.full(59, 1 / 59))
    assert Gamma().intercept(y, weights, 0 * y) == pytest.approx(np.log(weights @ y), rel=1e-12)


@pytest.mark.slow
def test_an_own_family_is_tuned_as_a_built_in_one_is():
    X, y = regression(2, family="logistic")
    options = dict(n_penalties=16, standardize=True, tol=1e-9)
    own, built_in = (
        core.cv_elastic_net(X, y, np.arange(60) % 3, 3, family=family, **options)
        for family in (Bernoulli(), "logistic")
    )
    assert_allclose(own.coef, built_in.coef, atol=1e-6)
    assert_allclose(own.loss, built_in.loss, rtol=1e-6)
    groups = core.CoData.of_groups(np.arange(12) // 4)
    own, built_in = (
        core.fit_group_adaptive(X, y, groups, family=family, retune=False)
        for family in (Bernoulli(), "logistic")
    )
    assert_allclose(own.coef, built_in.coef, atol=1e-5)


def test_derivatives_reach_a_familys_own_attributes():
    @jax.jit
    def coef(point):
        return core.elastic_net(X, Y * point[2], point[1], family=Huber(point[0])).coef

    point, direction = np.array([1.2, 0.05, 1.0]), np.array([1.0, 0.1, -0.5])
    expected = finite_difference(coef, point, direction)
    assert abs(expected).max() > 0.1
    assert_allclose(jax.jvp(coef, (point,), (direction,))[1], expected, atol=1e-6)


def test_any_function_is_a_loss():
    def own(delta):
        def loss(coef):
            return jnp.mean(Huber(delta).loss(X @ coef, Y))

        return core.solve_path(loss, core.ElasticNet(), jnp.array([0.05]), start=jnp.zeros(12))

    found, moved = jax.jit(lambda delta: jax.jvp(own, (delta,), (1.0,)))(1.2)
    coef = np.asarray(found.coef[0])
    gradient = np.clip(X @ coef - Y, -1.2, 1.2) @ X / 60
    assert found.status == 0
    assert_allclose(gradient[coef != 0], -0.05 * np.sign(coef[coef != 0]), atol=1e-9)
    assert (abs(gradient[coef == 0]) <= 0.05).all()
    # On the support, the optimality conditions are linear in the coefficients and in delta.
    inside, support = abs(X @ coef - Y) < 1.2, X[:, coef != 0]
    push = np.sign(X @ coef - Y)[~inside] @ support[~inside]
    expected = -np.linalg.solve(support[inside].T @ support[inside], push)
    assert_allclose(moved.coef[0][coef != 0], expected, atol=1e-7)


def test_a_function_may_be_straight_at_the_start():
    centre = np.array([30.0, -20.0])

    def loss(coef):
        return jnp.sum(jnp.logaddexp(coef - centre, centre - coef))

    found = core.solve_path(loss, core.ElasticNet(), jnp.array([0.1]), start=jnp.zeros(2))
    assert found.status == 0
    assert_allclose(found.coef[0], centre - np.sign(centre) * np.arctanh(0.1), atol=1e-8)


@pytest.mark.slow
def test_an_overflow_in_a_row_of_weight_zero_has_no_influence():
    wild, y = np.vstack([np.full(12, -1e5), X[1:]]), np.exp(X[:, 0] + X[:, 1] ** 2 / 4)
    weights = 1.0 * (np.arange(60) > 0)
    fits = [core.elastic_net(each, y, 0.05, family=Gamma(), weights=weights) for each in (X, wild)]
    assert fits[1].status == 0
    assert wild[0] @ fits[0].coef < -1000
    assert_allclose(fits[1].coef, fits[0].coef, atol=1e-8)


@pytest.mark.slow
def test_an_own_family_is_flagged_when_it_separates():
    fit = core.elastic_net(X, 1.0 * (X[:, 0] > 0), 0.0, family=Bernoulli())
    assert fit.status == core.Status.SEPARATED


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"write Huber\(\)"):
        core.elastic_net(X, Y, 0.1, family=Huber)
    with pytest.raises(NotImplementedError, match="needs a method loss"):
        core.elastic_net(X, Y, 0.1, family=type("Empty", (core.Family,), {})())
    with pytest.raises(ValueError, match="needs start="):
        core.solve_path(jnp.sum, core.ElasticNet(), jnp.ones(1))


class Damped(core.CovarianceStructure):
    def __init__(self, log_range=0.0, log_noise=0.0):
        self.log_range, self.log_noise = log_range, log_noise

    def matrix(self, times):
        shared = 1 / (1 + jnp.abs(times[:, None] - times) / jnp.exp(self.log_range))
        return shared + jnp.exp(self.log_noise) * jnp.eye(len(times))


def test_an_own_covariance_maximises_the_dense_likelihood():
    random, visits = np.random.default_rng(0), np.array([0.0, 1, 2, 5, 9])
    truth = np.asarray(Damped(1.0, -1.0).matrix(visits))
    table, seen = random.multivariate_normal(0 * visits, truth, 80), random.random((80, 5)) < 0.85
    subject, visit = np.nonzero(seen)
    layout, weights = core.Layout.of(subject, visits[visit], visits=visits), np.arange(80) % 3

    def deviance(point):
        matrix = np.exp(point[2]) * np.asarray(Damped(*point[:2]).matrix(visits))
        return -sum(
            weight * stats.multivariate_normal.logpdf(row[own], cov=matrix[np.ix_(own, own)])
            for weight, row, own in zip(weights, table, seen, strict=True)
        )

    @jax.jit
    def log_range(residuals):
        return Damped().maximize(residuals, layout, weights)[0].log_range

    best = optimize.minimize(deviance, np.zeros(3)).x
    matrix = np.asarray(Damped(*best[:2]).matrix(visits))
    found = core.estimate_covariance(table[seen], layout, Damped(), weights)
    assert_allclose(found.matrix, matrix / matrix[0, 0], atol=1e-4)
    direction = random.normal(size=seen.sum())
    expected = finite_difference(log_range, table[seen], direction, step=1e-3)
    assert jax.jvp(log_range, (table[seen],), (direction,))[1] == pytest.approx(expected, rel=1e-3)


class Interactions(core.Method):
    """Unpenalised GLS of the outcome on the covariates and the effect's columns."""

    def estimate(self, sample):
        columns, layout = self.columns(sample), sample.layout
        main = jnp.column_stack([jnp.ones(layout.n_subjects), sample.features])
        joined = columns._replace(by_subject=jnp.hstack([columns.by_subject, main]))
        covariance, status = sample.covariance(sample.outcome)
        fit = core.gls(sample.outcome, joined, layout, covariance, sample.weights)
        own = fit.coef[: sum(columns.widths)]
        expected = sample.scaling.outcome(layout.by_visit(joined.times(layout, fit.coef))[0])
        status = jnp.maximum(status, fit.status)
        return core.Estimate(self.effect(sample, own), expected, covariance, status)


def test_an_own_method_and_covariance_reach_the_estimator(tmp_path):
    table = small_trial()
    study, model = study_of(table), jaxite.ITE(Interactions(), covariance=Damped())
    model.fit(study)
    code, ones = (table.arm == "drug").to_numpy() - 0.5, np.ones(len(table))
    main = np.column_stack([ones, table.x, table.z, table.site == "b", table.site == "c"])
    design = np.hstack([code[:, None] * np.insert(main, 1, table.visit, axis=1), main])
    precision = np.kron(np.eye(80), np.linalg.inv(model.covariance_.matrix))
    expected = np.linalg.solve(design.T @ precision @ design, design.T @ precision @ table.y)
    assert_allclose(model.coef_, expected[:6], atol=1e-7)
    assert "Method: Interactions" in str(model.summary())
    assert jaxite.bootstrap(model, study, 4).coef.x.std() > 0
    jaxite.save(model, tmp_path / "model")
    loaded = jaxite.load(tmp_path / "model")
    assert_allclose(loaded.predict(table), model.predict(table))
    assert str(loaded.summary()) == str(model.summary())
    with pytest.raises(jaxite.InputError, match="needs method='joint' or 'full'"):
        jaxite.ITE(Interactions(), loss="logistic").fit(study)


@pytest.mark.slow
def test_an_own_main_effect_gives_what_a_supplied_one_does():
    class FirstCovariate(core.Method):
        def estimate(self, sample):
            main = sample.scaling.standardize_outcome(sample.arrays.covariates[:, :1])
            return self.given_main_effect(sample, jnp.tile(main, 3))

    arrays = study_of(small_trial()).arrays()
    supplied = arrays.covariates[arrays.layout.subject, 0]
    expected = core.fit_ite(arrays, method="two-step", main_effect=supplied).coef
    assert_allclose(core.fit_ite(arrays, method=FirstCovariate()).coef, expected, atol=1e-9)
