"""The report: one HTML file, for someone who will not read code."""

import base64
import contextlib
import io
import itertools
import os
import warnings
from collections.abc import Callable, Iterator
from importlib import resources
from typing import Any, NamedTuple

from oddsmith.analysis.contrasts import ratio_name
from oddsmith.analysis.lookup import table_of
from oddsmith.analysis.table import Table, written
from oddsmith.atomic import atomic_write
from oddsmith.errors import InputError, import_extra
from oddsmith.plots import experience, findings, performance, plane
from oddsmith.plots.effects import draw_effect
from oddsmith.plots.fitted import draw_coefficients
from oddsmith.plots.groups import draw_caterpillar
from oddsmith.plots.paths import draw_path
from oddsmith.plots.provenance import assess
from oddsmith.plots.scores import Scores
from oddsmith.plots.subject import NotApplicableError, Subject
from oddsmith.plots.typical import Feature, Typical
from oddsmith.sources.threads import ThreadBudget

LEVEL = 0.95
MOST_EFFECTS = 8
MOST_CONTEXT = 4


class Picture(NamedTuple):
    """With no `source`, the caption says why it could not be drawn."""

    title: str
    caption: str
    source: str | None


def report(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    *,
    held_out: bool = False,
    title: str | None = None,
) -> None:
    """Write one HTML file, completely or not at all. It needs no network and runs no script.

    It has the summary, the plots that apply, figures of performance on `X`, and the rows that fit
    worst, with some of their cells. Training rows are recognised and get leave-one-out figures.

    Parameters
    ----------
    y, sample_weight, offset, exposure : array-like or str, optional
        As in `fit`. Any that was a column then is read from that column again.
    held_out : bool
        Your word that the model was fitted to none of these rows, which it cannot check. Without
        it, the report says that the figures are held-out only if the rows are new.
    title : str, optional
    """
    jinja = import_extra("jinja2", "plot")
    subject = Subject(model)
    with _house_style(), ThreadBudget(subject.n_jobs), atomic_write(path) as stream:
        roles = {"sample_weight": sample_weight, "offset": offset, "exposure": exposure}
        assessed = (
            None
            if subject.in_sets
            else assess(subject, subject.read_labelled(X, y, **roles), held_out)
        )
        typical, ranked = Typical(subject, X, y), []
        with contextlib.suppress(InputError):  # too many columns, or no mean for a typical row
            ranked = typical.ranked
        ratios = bool(subject.regression and ratio_name(subject.regression))
        summary = model.summary(ratios=True) if ratios else model.summary()
        environment = jinja.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja.StrictUndefined
        )
        environment.filters["written"] = written
        template = resources.files("oddsmith.plots").joinpath("page.html").read_text("utf-8")
        page = environment.from_string(template).render(
            title=title or f"A model of {subject.target.name}",
            subject=subject,
            workings=[*_coefficients(model, summary, ratios), *_effects(model, typical, ranked)],
            columns_passed_over=max(0, len(ranked) - MOST_EFFECTS),
            summary=summary,
            **_groups(model, subject),
            **(_assessment(*assessed, X, ranked) if assessed else {"claim": None}),
        )
        stream.write(page.encode("utf-8", "xmlcharrefreplace"))


def _groups(model: Any, subject: Subject) -> dict[str, Any]:
    if not subject.regression or subject.regression.components is None:
        return {"components": None}
    bars = subject.regression.schema.layout.bars
    effects = [(bar.grouping, effect) for bar in bars for effect in bar.effects][:MOST_EFFECTS]
    caption = "How far each group lies from the average one. Those with few rows are drawn in."
    pictures = (
        _picture(f"{effect} by {name}", caption, draw_caterpillar, model, name, effect, LEVEL)
        for name, effect in effects
    )
    return {"components": model.variance_components(LEVEL), "groups": [*itertools.chain(*pictures)]}


def _assessment(scores: Scores, claim: Any, X: Any, ranked: list[Feature]) -> dict[str, Any]:
    """The parts of the page that compare each row's prediction with its target."""
    return {
        "batch": scores.batch,
        "claim": claim,
        "measures": findings.measures(scores),
        "performance": list(_performance(scores)),
        "knows_baseline": scores.scored.null is not None,
        "experience": list(_experience(scores, ranked[:MOST_EFFECTS])),
        "suspects": findings.suspects(scores, X, [f.name for f in ranked[:MOST_CONTEXT]]),
    }


@contextlib.contextmanager
def _house_style() -> Iterator[None]:
    """Text stays text, so the browser finds a font for any script that Matplotlib's own lacks."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "oddsmith"}
    styled = import_extra("matplotlib.style", "plot").context(["default", settings])
    with styled, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _picture(title: str, caption: str, draw: Callable[..., Any], *given: Any) -> Iterator[Picture]:
    """None or one. Its figure is not pyplot's, so it opens no window and is not kept."""
    figure, svg = import_extra("matplotlib.figure", "plot").Figure(), io.BytesIO()
    try:
        draw(*given, figure)
    except NotApplicableError:
        return
    except InputError as error:
        yield Picture(title, f"This could not be drawn. {error}", None)
        return
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]))
    yield Picture(title, caption, base64.b64encode(svg.getvalue()).decode())


def _performance(scores: Scores) -> Iterator[Picture]:
    yield from _picture(
        "Calibration",
        "Rows are grouped by their prediction. Where a group's bar crosses the diagonal, what "
        "happened agrees with what was predicted.",
        performance.draw_calibration,
        scores,
    )
    yield from _picture(
        "Lorenz curve",
        "Rows are sorted from the lowest predicted rate to the highest. The further the curve "
        "sags below the diagonal, the better the model tells them apart.",
        experience.draw_lorenz,
        scores,
    )
    yield from _picture(
        "ROC curve",
        "The share of true cases that are caught, against the share of the others that are "
        "flagged by mistake, at every cut-off. Guessing gives the diagonal.",
        performance.draw_roc,
        scores,
    )
    yield from _picture(
        "Precision and recall",
        "The share of flagged rows that are true cases, against the share of true cases that are "
        "flagged. Higher is better.",
        performance.draw_precision_recall,
        scores,
    )


def _experience(scores: Scores, features: list[Feature]) -> Iterator[Picture]:
    columns = table_of(scores.subject.schema, scores.batch) if features else {}
    for feature in features:
        caption = "Numbers with many values are cut into bands." * (not feature.levels)
        draw, column = experience.draw_actual_expected, columns[feature.name]
        yield from _picture(f"By {feature.name}", caption, draw, scores, column)


def _coefficients(model: Any, summary: Table, ratios: bool) -> Iterator[Picture]:
    caption = (
        "The change for one more unit of a number, or for a level of a category. Right of the "
        "line is a rise, and left of it a fall. A bar that crosses the line could be either."
    )
    references = [note for note in summary.notes if note.startswith("Reference levels")]
    title = "Ratios" if ratios else "Coefficients"
    caption = " ".join([caption, *references])
    return _picture(title, caption, draw_coefficients, model, ratios, LEVEL)


def _effects(model: Any, typical: Typical, ranked: list[Feature]) -> Iterator[Picture]:
    yield from _picture(
        "The lasso's path",
        "As the penalty's rate falls, more coefficients leave zero. The rate with the least "
        "estimated loss on new rows was chosen.",
        draw_path,
        model,
    )
    yield from _picture(
        "Fisher's projection",
        "The table's rows, seen from the direction that best separates the classes.",
        plane.draw_projection,
        model,
        typical.batch,
    )
    if ranked:
        yield from _picture(
            "Decision surface",
            "The colour is the likeliest class for a typical row as two columns vary. The dots "
            "are the table's rows, which differ in their other columns too.",
            plane.draw_surface,
            typical,
            None,
            LEVEL,
        )
    scale = [end for feature in ranked[:MOST_EFFECTS] for end in typical.extremes(feature)]
    for feature in ranked[:MOST_EFFECTS]:
        yield from _picture(
            f"The effect of {feature.name}",
            "The prediction for a typical row as this column alone varies.",
            draw_effect,
            typical,
            feature,
            LEVEL,
            scale,
        )
