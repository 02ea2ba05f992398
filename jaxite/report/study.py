"""What the reports on treatment effects say of the study."""

from typing import Any

import numpy as np

from jaxite import plots
from jaxite.report.page import Block, number, picture, table

ASSUMPTION = (
    "It assumes that the covariates were measured before treatment, and that they hold everything "
    "that affects both the arm and the outcome. Randomisation ensures the second."
)


def question(study: Any) -> str:
    direction = {True: "; higher is better", False: "; lower is better", None: ""}
    total, (control, *others) = study.facts.counts.sum(axis=1), study.schema.arms.labels
    clusters = f" in {total['clusters']:,} clusters" if "clusters" in total else ""
    return (
        f"This compares {', '.join(map(repr, others))} with {control!r} (column "
        f"{study.schema.arms.column!r}) among {total['subjects']:,} subjects{clusters}. The "
        f"outcome is {study.facts.outcome}{direction[study.schema.higher_is_better]}."
    )


def average_effects(ate: Any) -> list[str]:
    control, *others = ate.schema_.arms.labels
    sentences = [
        f"{ate.n_failed_} fits of the supporting models FAILED, and fell back on means."
    ] * bool(ate.n_failed_)
    for arm, row in zip(others, ate.overall().itertuples(), strict=True):
        sentence = (
            f"On average, the outcome is {number(abs(row.estimate))} "
            f"{'higher' if row.estimate > 0 else 'lower'} with {arm!r} than with {control!r}"
        )
        if np.isnan(row.low):
            sentences.append(f"{sentence}; the data allow no interval.")
            continue
        unclear = ", which allows no effect at all" * bool(row.low <= 0 <= row.high)
        sentences.append(
            f"{sentence} (95% interval for the difference: {number(row.low)} to "
            f"{number(row.high)}{unclear})."
        )
    return sentences


def data_used(model: Any) -> list[Block]:
    sections, blocks = model.summary().sections, []
    for heading in "Data, by arm", "Covariates", "Missing outcomes", "Notes":
        caption = f"{heading}."
        for block in sections[heading]:
            if isinstance(block, str) and block.endswith(":"):
                caption = block
            else:
                blocks.append(block if isinstance(block, str) else table(caption, block))
    return blocks


def diagnostics(model: Any, study: Any) -> list[Block]:
    blocks: list[Block] = [
        f"The chance of each arm (the propensity) is {study.facts.propensity}. "
        f"{model.n_clipped_ or 'None'} of those chances had to be moved away from 0 or 1."
    ]
    if np.ptp(model.propensity_.to_numpy(), axis=0).max() > 1e-9:
        caption = "The arms can be compared only where their propensities overlap."
        blocks.append(picture(caption, plots.overlap, model, study))
    if study.schema.covariate_terms:
        caption = "Differences between the arms' covariates. Those in the grey band are negligible."
        blocks.append(picture(caption, plots.balance, model, study))
    return blocks
