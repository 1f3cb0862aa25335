"""Whether rows are those that a model was fitted to, and so what their scores are worth.

A model keeps no rows. It can recognise all of its training rows together, in any order, by sums
that it kept. It cannot recognise some of them, alone or mixed with others.
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.analysis.diagnostics import leave_one_out
from oddsmith.analysis.refits import training_loss
from oddsmith.errors import InputError
from oddsmith.features.batch import Batch
from oddsmith.features.model_frame import ModelFrame
from oddsmith.features.target import TargetSurvey
from oddsmith.features.terms import UnseenValues
from oddsmith.models.discriminant import Discriminant
from oddsmith.models.predict import encoded
from oddsmith.models.regression import Regression
from oddsmith.objectives import Loss
from oddsmith.plots.scores import Scores
from oddsmith.plots.subject import Subject
from oddsmith.sources.source import Memory


@dataclass(frozen=True)
class Claim:
    """What a reader is told of the figures. `is_fair` if they are known not to flatter."""

    title: str
    explanation: str
    is_fair: bool


def assess(subject: Subject, batch: Batch, held_out: bool) -> tuple[Scores, Claim]:
    """The fairest scores that these rows allow. `held_out` is the user's word that they are new."""
    fitted, record = subject.record.statistics.n_rows, subject.regression
    if len(batch) == fitted and _are_training_rows(subject, batch):
        if held_out:
            raise InputError("These rows are not held out: the model was fitted to them.")
        return _without_each_row(subject, batch) or (Scores.of(subject, batch), _TRAINING)
    # The usual way to split a table is to cut it in two. After an earlier posterior, the other
    # part may be that fit's rows.
    if 0 < fitted < len(batch) and not (record and record.prior == "an earlier posterior"):
        order = np.arange(len(batch))
        for part in (order < fitted, order >= len(batch) - fitted):
            if _are_training_rows(subject, batch.without({"": ~part})):
                rest = batch.without({"a part in fitting the model": part})
                return Scores.of(subject, rest), _BESIDE_TRAINING
    return Scores.of(subject, batch), _AS_STATED if held_out else _unknown(len(batch), fitted)


def _are_training_rows(subject: Subject, batch: Batch) -> bool:
    if isinstance(record := subject.record, Discriminant):
        rows, known = encoded(record, batch, lambda _: None), record.class_statistics
        members = np.arange(len(known.weights))[:, None] == rows.target
        sums = rows.design.adjoint(rows.weighted(members.astype(float)))
        expected = known.means * known.weights[:, None]
        expected[:, 0] = known.weights
        return bool((abs(sums - expected) <= 1e-4 * abs(expected).max(axis=0) + 1e-6).all())
    try:
        _training_loss(record, batch)
    except InputError:
        return False
    return True


def _training_loss(record: Regression, batch: Batch) -> Loss:
    batch = record.schema.target.weighted(batch)
    survey = TargetSurvey.of(batch, record.schema.target.classes is not None)
    frame = ModelFrame(record.schema, Memory(batch), survey, {}, None, UnseenValues())
    return training_loss(record, frame)


def _without_each_row(subject: Subject, batch: Batch) -> tuple[Scores, Claim] | None:
    if not (record := subject.regression):
        return None
    try:
        expected = np.atleast_2d(leave_one_out(record, _training_loss(record, batch)).predictions.T)
    except InputError:  # it has no full covariance
        return None
    if (lost := np.asarray(~np.isfinite(expected).all(axis=0))).all():
        return None
    batch = batch.without({"no other row to predict them from": lost})
    claim = _LEAVE_ONE_OUT
    if (
        record.statistics.weights == "frequency"
        and batch.weight is not None
        and batch.weight.max() > 1
    ):
        weighted = (
            " A weighted row is taken as that many separate cases, and only one is left out. If it "
            "is really a single case, the figures flatter the model."
        )
        claim = Claim(claim.title, claim.explanation + weighted, True)
    return Scores(subject, batch, expected[:, ~lost]), claim


def _unknown(given: int, fitted: int) -> Claim:
    doubt = (
        f"The model was fitted to {fitted:,} rows, and this table has {given:,}. Whether the two "
        "have rows in common cannot be checked, because a model keeps no rows."
        if given != fitted
        else "This table has exactly as many rows as the model was fitted to. It could not be "
        "confirmed that they are the same rows, but they may be, perhaps with changes."
    )
    return Claim(
        "Held-out only if these rows are new",
        f"{doubt} If the model saw none of them, these are held-out figures. If it saw any, the "
        "figures flatter it.",
        False,
    )


_LEAVE_ONE_OUT = Claim(
    "Leave-one-out",
    "These are the rows that the model was fitted to, so each is predicted as if it had been left "
    "out. That is approximated from the one fit, and estimates how the model does on new rows of "
    "the same kind.",
    True,
)
_TRAINING = Claim(
    "Training figures",
    "These are the rows that the model was fitted to, and this kind of model cannot predict a row "
    "as if it had not seen it. Expect it to do worse on new rows. For fair figures, make the "
    "report from rows that were kept back.",
    False,
)
_BESIDE_TRAINING = Claim(
    "Held-out",
    "This table has the rows that the model was fitted to at one end. They are set aside, and the "
    "figures come from the rest, which are taken not to be copies of them.",
    True,
)
_AS_STATED = Claim(
    "Held-out",
    "Whoever made this report states that the model was fitted to none of these rows. A model "
    "keeps no rows, so that cannot be checked in full.",
    True,
)
