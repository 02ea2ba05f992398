"""The tables that a fitted `ATE` gives."""

from typing import Any

import numpy as np
import pandas as pd

from jaxite.errors import InputError
from jaxite.estimators.ate.averages import Averages, curve_times
from jaxite.estimators.ate.parameters import ATEParameters
from jaxite.estimators.ate.post_treatment import PostTreatment, by_expected_value
from jaxite.estimators.ate.scores import AverageScores
from jaxite.estimators.ate.sensitivity import TippingPoint, bound_confounding, tipping_point
from jaxite.estimators.ate.subgroups import tabulate
from jaxite.estimators.heterogeneity import Heterogeneity, find_heterogeneity
from jaxite.estimators.projection import Projection, by_contrast
from jaxite.inference.ratios import SCALES, table_on_scale
from jaxite.inference.sandwich import Estimates
from jaxite.inputs.arguments import check_choice
from jaxite.study.schema import Schema


class ATEResults(ATEParameters):
    schema_: Schema
    visits_: Any
    means_: pd.Series
    _averages: Averages
    _scores: AverageScores

    def conf_int(self, level: float = 0.95) -> tuple[Any, Any]:
        """Give the confidence interval of `estimate_`.

        Args:
            level: Its coverage.

        Returns:
            The low and high ends. With several arms, each is a Series.
        """
        low, high = self.overall(level)[["low", "high"]].to_numpy().T
        return self.schema_.arms.by_contrast(low), self.schema_.arms.by_contrast(high)

    def overall(self, level: float = 0.95, *, scale: str = "difference") -> pd.DataFrame:
        """Tabulate the effect in the population: at the primary visit, or else over all visits.

        Args:
            level: The intervals' coverage.
            scale: The `"difference"` of the arms' means, their `"ratio"`, or for a risk the
                `"odds-ratio"`. The `stderr` of a ratio is that of its logarithm.

        Returns:
            A row for each treated arm, with `estimate`, `stderr`, `low`, `high`, `p_value` and
            the degrees of freedom `df`.
        """
        return self._table(self._on_scale(scale), scale, self._contrasts, level)

    def on_treated(self, level: float = 0.95, *, scale: str = "difference") -> pd.DataFrame:
        """Tabulate the effect of each treated arm on those who had it.

        Args:
            level, scale: As for `overall`.

        Returns:
            A table like that of `overall`.
        """
        self._on_scale(scale)
        return self._table(self._averages.on_treated[scale], scale, self._contrasts, level)

    def by_visit(self, level: float = 0.95, *, scale: str = "difference") -> pd.DataFrame:
        """Tabulate the effect at each visit, for a study with times.

        Args:
            level, scale: As for `overall`. A ratio is NaN where an arm has no events.

        Returns:
            The columns of `overall`, by visit and, if there are several, by treated arm.
        """
        self._require_fit()
        if (by_visit := self._averages.by_visit) is None:
            raise InputError("The study has no times, so it has only an overall effect.")
        index = by_contrast(self.schema_, pd.Index(self.visits_, name=self.schema_.time_term))
        return self._table(self._on_scale(scale, by_visit), scale, index, level)

    def by_subgroup(
        self, covariate: Any, level: float = 0.95, *, scale: str = "difference", cuts: Any = None
    ) -> pd.DataFrame:
        """Tabulate the effect at each level of one factor or several, for `plots.forest`.

        Args:
            covariate: A name, or a list. A factor is any column that is known at baseline, or
                `"baseline_risk"` for quarters of the outcome expected under control. A number is
                cut at its quartiles if it has over 50 values, or in a list over six.
            level, scale: As for `overall`.
            cuts: Cut-points in place of the quartiles, as in `{"age": [50, 65]}`.

        Returns:
            The columns of `overall`; counts of `subjects`, of those `treated` and `control`, and
            of any events among them; and `p_interaction`, against the same effect at all of a
            factor's known levels. Rows are by level, after the factor for a list, and then by
            treated arm if there are several. An effect is NaN unless both arms have two sampling
            units.
        """
        self._on_scale(scale)
        return tabulate(self._subject_scores(), covariate, cuts, level, scale)

    def heterogeneity(self, level: float = 0.95) -> Heterogeneity:
        """Test whether the effect differs between subjects, as `jaxite.heterogeneity` does.

        Args:
            level: The joint coverage of the modifiers' intervals.

        Returns:
            A `Heterogeneity`.
        """
        scores = self._subject_scores()
        return find_heterogeneity(scores.everyone, scores.study, level, self.seed, scores.subjects)

    def post_treatment(self, column: Any, level: float = 0.95, *, arm: Any = None) -> PostTreatment:
        """Relate the effect to something measured after treatment, through its expected value.

        Comparing subjects by the value itself would be biased. So it is predicted from the
        covariates, by an elastic net that is cross-fitted among the treated.

        Args:
            column: Its name in the study's table. It is a number or has two levels, and is
                needed only for the treated.
            level: The intervals' coverage.
            arm: With several treated arms, the one under which it is expected.

        Returns:
            A `PostTreatment`.

        Raises:
            InputError: If the covariates do not predict it.
        """
        return by_expected_value(self._subject_scores(), column, arm, level, self.seed)

    def local(self, covariates: Any, level: float = 0.95) -> Projection:
        """Describe the effect that `overall` gives as a linear function of some covariates.

        Args:
            covariates: Their names, chosen before seeing the results.
            level: The intervals' coverage.

        Returns:
            A `Projection`.
        """
        return self._subject_scores().local(covariates, level)

    def arm_means(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate each arm's mean, risk or rate, had the whole population been in it.

        Args:
            level: The intervals' coverage.

        Returns:
            A row for each arm, with `estimate`, `stderr`, `low`, `high` and `df`.
        """
        found = self._kept(self._fitted().arm_means)
        table = found.table(pd.Index(self.schema_.arms.labels, name="arm"), level)
        ends, mean = ["estimate", "low", "high"], table.estimate
        if self.schema_.measure == "rate":  # Its error grows with it, so the log scale covers best.
            on_log: Any = np.exp(table[ends].div(mean.where(mean > table.stderr), axis=0) - 1)
            table[ends] = on_log.mul(mean, axis=0).fillna(table[ends])
        if self.schema_.measure != "mean":
            table[ends] = table[ends].clip(0, self.schema_.largest_effect)
        return table.drop(columns="p_value")

    def number_needed_to_treat(self, level: float = 0.95) -> pd.DataFrame:
        """Say how many must be treated for one event more or fewer: one over the risk difference.

        Args:
            level: The intervals' coverage.

        Returns:
            A row for each treated arm, with `estimate`, `low` and `high`, and whether that is `to`
            `"prevent"` or to `"cause"` an event. Where the difference may be zero, `high` is
            infinite, and the number for the `opposite` may be as low as that column says.
        """
        table = self.overall(level)
        if not self.schema_.is_risk:
            raise InputError(
                "The number needed to treat is for a risk: a 0/1 outcome, or a censored time with "
                "measure='risk'."
            )
        falls = table.estimate < 0
        near, far = table.low.where(~falls, -table.high), table.high.where(~falls, -table.low)
        columns = {
            "estimate": 1 / table.estimate.abs(),
            "low": 1 / far,
            "high": 1 / near.clip(lower=0).abs(),
            "to": np.where(falls, "prevent", "cause"),
            "opposite": -1 / near.where(near < 0),
        }
        return pd.DataFrame(columns)

    def survival(self) -> pd.DataFrame:
        """Give the share with no event yet in each arm, for a censored time.

        These are Kaplan and Meier's curves, weighted for the arm and for censoring. They use no
        model of the outcome, so they may differ a little from `arm_means`.

        Returns:
            A column for each arm, at evenly spaced times up to the horizon.
        """
        curves = self._fitted().survival
        if (horizon := self.schema_.horizon) is None:
            raise InputError("Survival curves need a Study with status= and horizon=.")
        return pd.DataFrame(curves, curve_times(horizon), self.schema_.arms.labels)

    def tipping_point(self, shifts: Any = None, level: float = 0.95) -> TippingPoint:
        """Find how unlike the rest those who left, or were censored, must be to change the result.

        Args:
            shifts: The amounts, on the scale of the effect, to try in each arm. By default, a few
                that reach past the tipping point.
            level: The intervals' coverage.

        Returns:
            A `TippingPoint`.
        """
        self._kept(self._fitted().arm_means)
        if (found := self._averages.dropout) is None:
            raise InputError("No outcome that counts was missed or censored, so nothing can tip.")
        return tipping_point(found, self.schema_, shifts, level)

    def sensitivity(
        self, outcome: float = 0.03, treatment: float = 0.03, level: float = 0.95
    ) -> pd.DataFrame:
        """Bound the effect under hidden confounding of a stated strength, acting at its worst.

        Args:
            outcome: The share of the outcome's residual variance that the confounders explain.
            treatment: The share of the variance of the inverse propensity weights that is due to
                them. It is near the share of the arm's residual variance that they explain.
            level: The intervals' coverage.

        Returns:
            A row for each treated arm. The `estimate` could be from `least` to `most`, or from
            `low` to `high` with sampling error. If the two shares are equal, `to_zero` is the least
            that brings the estimate to zero, and `to_interval` an end of its interval. A risk or a
            rate also has the `e_value` of its ratio, and `e_value_of_interval`.

        References:
            Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022), *Long story short: omitted
            variable bias in causal machine learning*, NBER Working Paper 30302.

            VanderWeele and Ding (2017), *Sensitivity analysis in observational research:
            introducing the E-value*, Annals of Internal Medicine 167(4).
        """
        found, schema = self._kept(self._fitted().confounding), self.schema_
        ratio = (
            self._averages.overall["ratio"] if schema.is_risk or schema.measure == "rate" else None
        )
        columns = bound_confounding(found, ratio, outcome, treatment, level)
        return pd.DataFrame(columns, self._contrasts)

    @property
    def _contrasts(self) -> pd.Index:
        return pd.Index(self.schema_.arms.labels[1:], name="arm")

    def _fitted(self) -> Averages:
        self._require_fit()
        return self._averages

    @staticmethod
    def _kept[T](part: T | None) -> T:
        if part is None:
            raise InputError("This model was saved by a version that lacked this. Fit it again.")
        return part

    def _on_scale(self, scale: str, effects: dict[str, Estimates] | None = None) -> Estimates:
        """Return these effects, or else the overall ones; raise if none exists on this scale."""
        check_choice("scale", scale, SCALES)
        effects = effects or self._fitted().overall
        if scale == "odds-ratio" and not self.schema_.is_risk:
            raise InputError(
                "An odds ratio is for a risk: a 0/1 outcome, or a censored time with "
                "measure='risk'. Use scale='ratio' or 'difference'."
            )
        found = self._kept(effects.get(scale))
        if scale != "difference" and np.isnan(found.estimate).all():
            means = " and ".join(f"{mean:.3g} for {arm!r}" for arm, mean in self.means_.items())
            needs = "a positive mean" if scale == "ratio" else "subjects with and without the event"
            unseen = ", and an arm has no events" * bool(scale == "ratio" and self.means_.min() > 0)
            raise InputError(
                f"scale={scale!r} needs {needs} in each arm, but the means are {means}{unseen}. "
                "Use scale='difference'."
            )
        return found

    def _table(self, found: Estimates, scale: str, index: Any, level: float) -> pd.DataFrame:
        return table_on_scale(found, scale, index, level, self.schema_.largest_effect)

    def _subject_scores(self) -> AverageScores:
        self._require_fit()
        if not hasattr(self, "_scores"):
            raise InputError(
                "This needs each subject's data, which a saved model does not hold. Fit it again."
            )
        return self._scores
