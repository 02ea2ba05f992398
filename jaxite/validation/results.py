"""What `validate` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from jaxite.estimators.heterogeneity import Heterogeneity
from jaxite.estimators.summary import Passage, Summarized, Summary

MOST_TERMS_SHOWN = 15


@dataclass(frozen=True, repr=False)
class Validation(Summarized):
    """A method judged on held-out subjects, as `validate` returns it.

    Estimates are means over splits. An interval's half-width is the root mean square of theirs.

    Attributes:
        evf: Each split's empirical value function: the mean outcome of those who had the arm that
            the rule recommends, less that of the rest, signed so that higher is better.
        heterogeneity: What `jaxite.heterogeneity` gives. It uses the whole study, and no splits.
        value: The mean outcome under the rule and under each arm for all, with the rule's gain
            over each of those, signed so that higher is better.
        groups: The effect among those recommended each arm, and their share of all subjects.
        thirds: The effect in each third of the subjects, from least to most predicted benefit.
        curve: The mean gain over control for all, from treating each share of the subjects in the
            order of their predicted benefit; and the gain from treating as many `at_random`.
        rate: The area between those two, as `Qini`; and as `AUTOC`, with each height divided by its
            share, which stresses a few who benefit greatly. Both are zero for a useless order.
        table: Subjects, and any clusters, by the arm recommended by a fit to the whole study and
            the arm received.
        profile: The covariates' means in those same subgroups.
        level: The intervals' coverage.
        n_failed: How many splits failed. Their `evf` is NaN, and they count in nothing else.
        source: Digests of the study and the settings that it came from.

    Example:
        >>> import jaxite
        >>> checked = jaxite.validate(jaxite.ITE(), jaxite.simulate().study(), 5)
        >>> (checked.groups.estimate > 0).to_dict()  # Arm 1 helps only those recommended it.
        {-1: False, 1: True}
    """

    evf: pd.Series
    heterogeneity: Heterogeneity
    value: pd.DataFrame
    groups: pd.DataFrame
    thirds: pd.DataFrame
    curve: pd.DataFrame
    rate: pd.DataFrame
    table: pd.DataFrame
    profile: pd.DataFrame
    level: float
    n_failed: int
    source: Any = None

    @property
    def heterogeneity_p_value(self) -> float:
        """Against the effect being the same for everyone."""
        return self.heterogeneity.p_value

    @property
    def verdict(self) -> str:
        """That test, in words."""
        return self.heterogeneity.verdict

    def summary(self) -> Summary:
        evf = (
            f"The mean EVF is {self.evf.mean():.4g}. One arm for all would score the average "
            "effect, so EVF alone shows no heterogeneity."
        )
        splits = f"{len(self.evf)} splits, of which {self.n_failed} failed."
        intervals = f"with {self.level:.0%} intervals"
        profile = self.profile.head(MOST_TERMS_SHOWN)
        sections: dict[str, list[Passage]] = {
            "Validation on held-out subjects": [self.verdict, evf, splits],
            f"The rule against one arm for all, {intervals}": [self.value],
            f"The effect by recommended arm, {intervals}": [self.groups],
            f"The effect by third of predicted benefit, {intervals}": [self.thirds],
            f"The gain from treating those predicted to benefit most, {intervals}": [self.curve],
            "Its area above treating at random": [self.rate],
            "Recommended arm by arm received": [self.table],
            "Covariate means by recommended arm": [profile] * bool(len(profile)),
        }
        return Summary(sections)


@dataclass(frozen=True, repr=False)
class Comparison(Summarized):
    """Several methods on the same splits, as `validate` returns for a list or a mapping.

    Attributes:
        methods: Each one's `Validation`, which indexing by name also gives. A list's names are
            its methods, or its places if those repeat.

    Example:
        >>> import jaxite
        >>> methods = {"one": jaxite.ITE(), "reseeded": jaxite.ITE(seed=1)}
        >>> compared = jaxite.validate(methods, jaxite.simulate().study(), 5)
        >>> compared.evf.shape, compared["one"].n_failed
        ((5, 2), 0)
    """

    methods: dict[Any, Validation]

    def __getitem__(self, name: Any) -> Validation:
        return self.methods[name]

    @property
    def evf(self) -> pd.DataFrame:
        """The empirical value function, as splits by methods."""
        return pd.DataFrame({name: each.evf for name, each in self.methods.items()})

    @property
    def heterogeneity_p_value(self) -> pd.Series:
        """Each method's p-value."""
        return pd.Series({name: each.heterogeneity_p_value for name, each in self.methods.items()})

    def summary(self) -> Summary:
        evf = self.evf
        columns = {
            "mean EVF": evf.mean(),
            "spread over splits": evf.std(),
            "share of splits best": evf.eq(evf.max(axis=1), axis=0).mean(),
            "heterogeneity p-value": self.heterogeneity_p_value,
            "failed": pd.Series({name: each.n_failed for name, each in self.methods.items()}),
        }
        return Summary({f"Methods on the same {len(evf)} splits": [pd.DataFrame(columns)]})
