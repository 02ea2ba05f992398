"""The report on an `ATE`."""

from typing import Any

from jaxite import plots
from jaxite.report.page import Block, Page, picture, table
from jaxite.report.study import ASSUMPTION, average_effects, data_used, diagnostics, question

METHOD = (
    "One model predicts each subject's outcome under every arm. Another gives the chance of the "
    "arm received, which weighs the first model's errors. The estimate is sound if either is "
    "right. Each subject's predictions come from models fitted to the others, and intervals keep "
    "clusters whole."
)


def average_page(ate: Any, study: Any) -> Page:
    brief = [question(study), *average_effects(ate)]
    brief.append(
        "This is an average. It says nothing of whether the effect differs between subjects."
    )
    effect: list[Block] = [
        table("Each arm minus control, with its 95% interval.", ate.overall()),
        table("The same among those who had that arm.", ate.on_treated()),
        table("The mean outcome, had everyone been in each arm.", ate.means_.rename("mean")),
    ]
    if ate.visits_ is not None:
        by_visit = ate.by_visit().rename(
            lambda time: f"{study.schema.time_term} {time:.4g}", level=0
        )
        effect.append(
            picture("The effect at each visit, with 95% intervals.", plots.estimates, by_visit)
        )
    settings = ate.summary().sections["Average treatment effect"][2:]
    return Page(
        "The average effect of treatment",
        brief,
        {
            "The effect, and how sure we are": effect,
            "The data used and left out": data_used(ate),
            "The method": [METHOD, ASSUMPTION, ". ".join(settings)],
            "Diagnostics": [
                *diagnostics(ate, study),
                table(
                    "What weighting leaves of each arm.",
                    ate.overlap_[["assigned", "effective sample size"]],
                ),
            ],
        },
    )
