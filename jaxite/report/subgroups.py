"""The sections on subgroups that several reports share: the test, the tree and the forest plot."""

from typing import Any

import jaxite
from jaxite import plots
from jaxite.report.page import Passage, picture, table

FOREST = (
    "Each interval is on its own. That one excludes no effect and another does not is no evidence "
    "that the subgroups differ: the p-value for the interaction tests that, and with many factors "
    "one may be small by chance."
)
HONEST = (
    "One random part of the study chose these subgroups, and the rest estimated their effects, so "
    "the 95% intervals hold. Another part might choose other subgroups."
)
UNSPLIT = (
    "No rule of a few conditions was clear enough to keep, in the part of the study that looked."
)


def differs(found: Any) -> bool:
    return found is not None and found.p_value < 0.05


def verdict(found: Any, obstacle: str) -> str:
    """Give the test in words, with the modifiers that stand after allowing for their number."""
    if found is None:
        return f"Whether the effect differs between subjects could not be tested. {obstacle}"
    clear = found.modifiers[found.modifiers.p_value < 0.05]
    if clear.empty or not differs(found):
        return found.verdict
    names = clear.index.get_level_values("term").unique()[:5]
    return f"{found.verdict} It varies most clearly with {', '.join(names)}."


def modifiers(found: Any) -> list[Passage]:
    if found is None or found.modifiers.empty:
        return []
    caption = (
        "How the effect changes with each covariate, taken alone, the clearest first. A level is "
        "compared with all the others. The intervals allow for the number of covariates."
    )
    return [picture(caption, plots.modifiers, found)]


def rules(tree: Any) -> list[Passage]:
    if not len(tree.splits_):
        return [UNSPLIT]
    return [*tree.rules(), picture(HONEST, plots.tree, tree)]


def by_factor(ate: Any, subgroups: Any, cuts: Any, post_treatment: Any) -> list[Passage]:
    passages: list[Passage] = []
    if factors := [subgroups] if isinstance(subgroups, str) else list(subgroups):
        caption = f"The effect by {', '.join(map(str, factors))}"
        found = ate.by_subgroup(factors, cuts=cuts)
        passages.append(picture(f"{caption}, {ate.schema_.scale}.", plots.forest, found))
        if ate.schema_.measure in ("risk", "rate"):  # Journals give these as ratios, too.
            try:
                ratios = ate.by_subgroup(factors, cuts=cuts, scale="ratio")
                passages.append(picture(f"{caption}, as a ratio.", plots.forest, ratios))
            except jaxite.InputError:  # An arm has no events.
                pass
        columns = ["estimate", "low", "high", "subjects", "p_interaction"]
        passages += [FOREST, table(f"{caption}, as a table.", found[columns])]
    for arm in () if post_treatment is None else ate.schema_.arms.labels[1:]:
        found = ate.post_treatment(post_treatment, arm=arm)
        caption = f"The change in the effect for one unit of the expected {found.name}."
        passages += [found.meaning, table(caption, found.slope)]
        passages.append(picture("The effect by its quarters.", plots.forest, found.quarters))
    return passages
