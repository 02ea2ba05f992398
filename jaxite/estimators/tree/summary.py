"""What a `SubgroupTree` prints."""

from typing import Any

from jaxite.errors import rounded_interval, visible
from jaxite.estimators.study_summary import describe_data, describe_design, describe_question
from jaxite.estimators.summary import Passage, Summary

UNSPLIT = (
    "No split was clear enough to keep. That does not show that the effect is the same for all: "
    "only a part of the study looked for one."
)
HONEST = (
    "The effects come from subjects who had no part in choosing the rules, so the intervals hold, "
    "each on its own. Another seed lets others choose, and may give other rules."
)


def describe_rules(tree: Any) -> list[str]:
    leaves, others = tree.leaves_, tree.schema_.arms.labels[1:]
    sentences = []
    for _, rows in leaves.groupby("leaf"):
        effects = [
            f"{arm}: " * (len(others) > 1) + rounded_interval(row.estimate, row.low, row.high)
            for arm, row in zip(others, rows.itertuples(), strict=True)
        ]
        who = f"If {rows.rule.iloc[0]}" if len(tree.splits_) else "For everyone"
        size = f"{rows.subjects.iloc[0]:,} subjects"
        sentences.append(visible(f"{who} ({size}), the effect is {'; '.join(effects)}."))
    return sentences


def summarize(tree: Any) -> Summary:
    schema, splits = tree.schema_, tree.splits_
    model: list[Passage] = [
        *describe_question(schema, tree.facts_),
        f"Method: an interaction tree on doubly robust scores, to depth {tree.max_depth}, pruned "
        f"at {tree.alpha:g}; {tree.choosing_share:.0%} of the units chose its splits",
        f"Propensity: {tree.facts_.propensity}",
    ]
    if tree.n_failed_:
        model.append(f"{tree.n_failed_} nuisance fits FAILED, and fell back on means.")
    sections: dict[str, list[Passage]] = {
        "Can the arms be compared?": describe_design(tree.facts_),
        "Subgroups": model,
        f"The effect{schema.when}, {schema.scale}, with 95% intervals": [
            *tree.rules(),
            HONEST if len(splits) else UNSPLIT,
        ],
        "The splits, with p-values that allow for the search": [splits] * bool(len(splits)),
    }
    return Summary(sections | describe_data(tree))
