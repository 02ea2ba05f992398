"""Whether the effect differs between subjects, and with which covariates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxite.estimators.projection import by_contrast, centered_terms
from jaxite.estimators.summary import Summarized, Summary
from jaxite.inference.heterogeneity import Slopes, bootstrap_test
from jaxite.inference.score_regression import ScoredSubjects
from jaxite.inputs.arguments import check_between
from jaxite.study.study import Study

MOST_TERMS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Heterogeneity(Summarized):
    """A test on the whole study that the effect is the same for all, and the modifiers in order.

    Attributes:
        p_value: Against the same effect for everyone. Its least value is 0.00025.
        modifiers: The effect's slope on each term alone, the clearest first. A level is compared
            with all the others. The intervals hold together, and the p-values allow for the number
            of terms.
        statistics: The test's parts, each with its own `p_value` and the `terms` that it found.
        spreads: The standard deviation of each term with more than two values.
        level: The intervals' joint coverage.
        scale: That of the effect, in words.

    Example:
        >>> import jaxite
        >>> found = jaxite.heterogeneity(jaxite.ITE(), jaxite.simulate().study())
        >>> found.p_value < 0.001, sorted(found.modifiers.index[:2])
        (True, ['x1', 'x2'])
    """

    p_value: float
    modifiers: pd.DataFrame
    statistics: pd.DataFrame
    spreads: pd.Series
    level: float
    scale: str

    @property
    def verdict(self) -> str:
        """The test, in words."""
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"
        claim = f"that the effect differs between subjects ({p_value})"
        if self.p_value < 1 - self.level:
            return f"There is evidence {claim}."
        caution = "Any subgroups may be noise, and should not guide treatment."
        return f"There is no evidence {claim}. {caution}"

    def summary(self) -> Summary:
        heading = f"The clearest modifiers, with {self.level:.0%} intervals that hold together"
        note = (
            f"Each is the change in the effect, {self.scale}, for one unit of that term. The "
            "others are not held fixed, so a covariate that only goes with a modifier shows too."
        )
        shown = self.modifiers.head(MOST_TERMS_SHOWN).drop(columns="df")
        return Summary(
            {
                "Does the effect differ?": [self.verdict, *[self.statistics] * bool(len(shown))],
                heading: [shown, note] * bool(len(shown)),
            }
        )


def find_heterogeneity(
    everyone: ScoredSubjects,
    study: Study,
    level: float,
    seed: int,
    population: ScoredSubjects | None = None,
) -> Heterogeneity:
    """The test is of everyone, whatever the `population` that the slopes are for."""
    check_between("level", level, 0.01, 0.999999)
    schema, terms = study.schema, study.arrays().covariates
    table = pd.DataFrame(schema.with_references(terms, least_levels=3))
    if not table.size:
        nothing = pd.DataFrame(columns=["estimate", "stderr", "low", "high", "p_value", "df"])
        return Heterogeneity(1.0, nothing, pd.DataFrame(), pd.Series(), level, schema.scale)
    names, values = table.columns, centered_terms(everyone, table.to_numpy(float))[0]
    test = bootstrap_test(everyone, values, seed)
    slopes = Slopes.of(population or everyone, values, seed)
    index = by_contrast(schema, pd.Index(names, name="term"))
    own_level = min(slopes.own_level(level), 0.999999)
    modifiers = slopes.estimates.table(index, own_level).sort_values("p_value", kind="stable")
    statistics = {
        name: (p_value, " and ".join(names[places]))
        for name, (p_value, places) in test.by_statistic.items()
    }
    return Heterogeneity(
        p_value=test.p_value,
        modifiers=modifiers.assign(p_value=slopes.adjusted(np.asarray(modifiers.p_value))),
        statistics=pd.DataFrame(statistics.values(), list(statistics), ["p_value", "terms"]),
        spreads=table.loc[:, table.nunique() > 2].std(),
        level=level,
        scale=schema.scale,
    )
