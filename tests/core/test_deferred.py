"""Making the columns a tile at a time changes no result."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxite.core.causal.ite import fit
from jaxite.core.runtime import deferred
from tests.support import small_trial, study_of

TABLE = small_trial(subjects=4200)
GAPS = TABLE.assign(z=TABLE.z.mask(TABLE.id % 7 == 0), y=TABLE.y.mask(TABLE.index % 10 == 0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("roles", "penalty"), [({}, 0.01), (dict(cluster="litter"), "auto")], ids=["lasso", "clusters"]
)
def test_a_tall_study_gives_the_same_fit(monkeypatch, roles, penalty):
    arrays = study_of(GAPS.assign(litter=GAPS.arm + (GAPS.id % 300).astype(str)), **roles).arrays()
    weights, fits = 1.0 * (np.arange(arrays.n_units) % 3), []
    for most in np.inf, 0:
        monkeypatch.setattr(deferred, "MOST_HELD", most)
        monkeypatch.setattr(fit, "_estimate", jax.jit(lambda *given: fit.estimate(*given)))
        fits.append(fit.fit_ite(arrays, weights, penalty=penalty))
    assert isinstance(deferred.defer_if_large(jax.device_put(arrays.covariates)), deferred.Deferred)
    assert fits[1].status == 0
    assert_allclose(fits[1].coef, fits[0].coef, atol=1e-9)
    assert_allclose(fits[1].fitted, fits[0].fitted, atol=1e-9)
