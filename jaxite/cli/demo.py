"""`jaxite demo`: who benefits in one trial, in plain words."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import jaxite
from jaxite.cli.command import FITTING, Result, working
from jaxite.cli.options import Outputs, for_output

if TYPE_CHECKING:
    from jaxite.cli.trials import Trial

# A difference below this share of the average benefit is not worth a sentence.
NEGLIGIBLE = 0.05


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 88, initial_indent=indent, subsequent_indent=" " * len(indent))


def _contrasts(trial: Trial, coef: Any) -> list[tuple[float, str]]:
    """Return each term's gain in benefit, with the comparison that it belongs to."""
    contrasts = []
    for covariate in trial.study.schema.covariates:
        name = str(covariate.name)
        if covariate.levels is None:
            step, words = trial.steps[name]
            contrasts.append((-step * coef[name], words))
        else:
            reference, *others = covariate.levels
            for level in others:
                words = f"where {name} is {level} than where it is {reference}"
                contrasts.append((-coef[f"{name}[{level}]"], words))
    return contrasts


def demo(
    details: bool = typer.Option(
        False, "--details", help="Also print the full summary.", rich_help_panel="Output"
    ),
    report: Path = for_output("Where to write the report.", "FILE.html", Path("jaxite-demo.html")),
) -> Result:
    """Analyse a real trial, say who benefits, and write its report."""
    import numpy as np

    from jaxite.cli.trials import best_available

    outputs = Outputs(report, save=None)
    outputs.check()
    with working(FITTING):
        trial = best_available()
        model = jaxite.ITE().fit(trial.study)
    benefit, unit = -model.predict(trial.table), trial.unit
    average, (low, high) = benefit.mean(), np.quantile(benefit, [0.25, 0.75])

    larger, small = [], []
    for gain, words in sorted(_contrasts(trial, model.coef_), reverse=True):
        if abs(gain) < NEGLIGIBLE * abs(average):
            small.append(words)
        else:
            size = f"{abs(gain):.2f} {unit} {'more' if gain > 0 else 'less'}"
            larger.append(_paragraph(f"{size} benefit {words}.", "  - "))
    if small:
        larger.append(_paragraph(f"Little or no difference {', or '.join(small)}.", "  - "))

    parts = [
        _paragraph(trial.introduction),
        "Does treatment help?\n"
        + _paragraph(
            f"On average it {'lowers' if average > 0 else 'raises'} {trial.outcome} by "
            f"{abs(average):.2f} {unit}. It is expected to help {np.sum(benefit > 0)} of the "
            f"{len(benefit)} patients. The quarter who benefit most gain "
            f"{benefit[benefit >= high].mean():.2f} {unit}, and the quarter who benefit least "
            f"{benefit[benefit <= low].mean():.2f} {unit}.",
            "  ",
        ),
        "Who benefits most? Other things being equal:\n" + "\n".join(larger),
        "How sure are we?\n"
        + "\n".join(_paragraph(line, "  ") for line in outputs.write(model, trial.study)),
        _paragraph(trial.credit),
    ]
    return Result("\n\n".join(parts + [str(model.summary())] * details), {"coef": model.coef_})
