"""The terms of a study's own fit, by name, and their coefficients in that fit or its replicates."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxite.core.causal.ite.effects import Effect
from jaxite.core.causal.ite.further import Further
from jaxite.core.selection.factors import Shape
from jaxite.inputs.cells import label
from jaxite.study.study import Study


def _signatures(further: Further) -> tuple[np.ndarray, np.ndarray]:
    """Return what each term is, apart from its knots, and those knots."""
    factors = further.factors
    codes = np.where(factors.shape, factors.covariate * len(Shape) + factors.shape, 0)
    order = np.argsort(codes, axis=-1)
    codes, knots = (np.take_along_axis(np.asarray(a), order, -1) for a in (codes, factors.knot))
    return np.concatenate([codes, further.trend[..., None]], axis=-1), knots


class NamedTerms(NamedTuple):
    names: pd.Index
    places: list[int]
    """Among the core's coefficients. The further terms come after these."""
    further: Further | None

    @staticmethod
    def of(effect: Effect, study: Study) -> NamedTerms:
        """The effect must be trimmed."""
        schema, visits = study.schema, study.arrays().layout.visit_times
        labels = [] if visits is None else [label(visit) for visit in np.asarray(visits)]
        terms, further = schema.covariate_terms, effect.further_terms
        names = effect.terms(terms, schema.time_term, labels)
        others = [] if further is None else further.names(terms, schema.trend_term)
        return NamedTerms(pd.Index([*names.values(), *others]), list(names), further)

    def coef(self, fit: Any) -> np.ndarray:
        """Return terms by contrasts, for a fit or for each of a stack."""
        lead = np.shape(fit.status)
        parts = [np.reshape(fit.coef, (*lead, fit.coef.shape[len(lead)], -1))[..., self.places, :]]
        if self.further is not None:
            parts.append(self._nearest(fit.effect.further_terms))
        return np.concatenate(parts, axis=-2) + 0.0

    def _nearest(self, found: Further) -> np.ndarray:
        """Give each term found to the named one of its signature whose knots are nearest."""
        assert self.further is not None
        (own, own_knots), (codes, knots) = _signatures(self.further), _signatures(found)
        coef = found.in_data_units()
        totals = np.zeros((*coef.shape[:-2], len(own), coef.shape[-1]))
        *fit, _ = there = np.nonzero(coef.any(axis=-1))
        alike = (codes[there][:, None] == own).all(axis=2)
        distance = np.where(alike, np.abs(knots[there][:, None] - own_knots).sum(axis=2), np.inf)
        np.add.at(totals, (*fit, distance.argmin(axis=1)), coef[there] * alike.any(axis=1)[:, None])
        return totals
