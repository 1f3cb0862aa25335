"""The commands that take a saved model."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import oddsmith as od
from oddsmith.analysis.evaluation import PREDICTION
from oddsmith.analysis.table import Table
from oddsmith.atomic import atomic_write
from oddsmith.cli.files import Input, check_output, split_names
from oddsmith.errors import InputError
from oddsmith.estimators.base import Supervised
from oddsmith.estimators.progress import progress_bar
from oddsmith.features.batch import require_columns
from oddsmith.sources.data_source import Progress
from oddsmith.sources.files import FileTable, write_table


def load(path: Path) -> Any:
    model = od.load(path)
    if not isinstance(model, Supervised):
        raise InputError(f"{path} holds a {type(model).__name__}, which makes no predictions.")
    return model.set_params(verbose=False)


def method_of(model: Any, name: str) -> Any:
    if not hasattr(model, name):
        raise InputError(f"A {type(model).__name__} has no {name.replace('_', ' ')}.")
    return getattr(model, name)


def _has_sets(model: Any) -> bool:
    return isinstance(model, od.ConditionalLogisticRegression)


def number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@contextlib.contextmanager
def opened(
    model: Any, data: Input, extra: list[str], carry: list[str] | None = None
) -> Iterator[tuple[FileTable, list[str], list[str]]]:
    """The table, read as in training, with the model's own columns and those to carry."""
    schema = model.model_.schema
    with data.rereadable() as data:
        columns = data.names()
        carried = split_names(carry, columns)
        roles = ["offset", "exposure", *["groups"] * _has_sets(model)]
        needed = schema.reader.keeping(roles).needed + list(schema.given)
        needed = [name for name in needed if name in columns or name not in schema.groupings]
        if schema.reader.columns is None:
            needed = [name for name in columns if name not in (*extra, *carried)]
        require_columns([*needed, *carried], columns)
        kinds = dict.fromkeys(carried, "text") | {
            name: reading for name, reading in schema.readings.items() if name in (*needed, *extra)
        }
        with data.open([*needed, *extra, *carried], kinds) as table:
            yield table, needed, carried


def predict_table(
    path: Path,
    data: Input,
    out: Path | None,
    carry: list[str] | None,
    interval: dict[str, Any],
    reasons: int | None,
    exposure: str | None,
) -> None:
    check_output(out, path, *data.files())
    model, fixed = load(path), dict[str, float]()
    if exposure is not None:
        model, fixed = _with_exposure(model, number_or_name(exposure))

    def predictions(show: Progress | None) -> Iterator[pa.Table]:
        done, cells_a_row = 0, len(table.names) + 3 * len(model.model_.schema.target.names)
        size = max(256, 2**21 // cells_a_row)
        for batch in [table.read()] if _has_sets(model) else table.batches(rows=size):
            rows, given = split_given(model, batch.select(needed))
            results = _results(model, rows, given | fixed, interval)
            if reasons is not None:
                results |= method_of(model, "reasons")(rows, reasons).columns
            names = [f"{name} (input)" if name in results else name for name in carried]
            columns = [*(batch[name] for name in carried), *results.values()]
            yield pa.table(columns, names=[*names, *results])
            done += len(batch)
            if show:
                show(1, done, table.n_rows)

    with (
        opened(model, data, [], carry) as (table, needed, carried),
        progress_bar(sys.stderr.isatty() and out is not None) as show,
    ):
        write_table(predictions(show), out)


def _with_exposure(model: Any, exposure: float | str) -> tuple[Any, dict[str, float]]:
    """The model, reading its exposure from another column or from none, and the number if any."""
    record = model.model_
    schema, named = record.schema, record.schema.reader.keeping(["y", "offset"]).named
    if "exposure" not in (*schema.given, *schema.reader.named):
        raise InputError("--exposure has no effect on a model that was fitted without one.")
    named |= {"exposure": exposure} if isinstance(exposure, str) else {}
    given = tuple(role for role in schema.given if role != "exposure")
    schema = replace(schema, reader=replace(schema.reader, named=named), given=given)
    model._fitted = replace(record, schema=schema)
    return model, {} if isinstance(exposure, str) else {"exposure": exposure}


def split_given(model: Any, rows: pa.Table) -> tuple[pa.Table, dict[str, Any]]:
    """An offset or exposure that was values in fitting is read from the column of that name."""
    roles = list(model.model_.schema.given)
    return rows.drop_columns(roles), {role: rows[role] for role in roles}


def _results(
    model: Any, rows: pa.Table, given: dict[str, Any], interval: dict[str, Any]
) -> dict[str, Any]:
    target, classes = model.model_.schema.target, model.model_.schema.target.names
    has_intervals = getattr(model, "posterior", "mode") != "mode"
    if isinstance(model, od.GLM):
        ends = model.predict_interval(rows, **interval, **given) if has_intervals else ()
        return dict(
            zip(
                ("prediction", "lower", "upper"),
                (model.predict(rows, **given), *ends),
                strict=False,
            )
        )
    probabilities = model.predict_proba(rows, **given)
    likeliest = probabilities.argmax(axis=1)
    if _has_sets(model):  # each has one event
        likeliest = (model.predict(rows, **given) == model.classes_[1]).astype(int)
        if (interval := dict(interval)).pop("kind", "mean") != "mean":
            raise InputError("A label has no interval, so --interval has no effect here.")
    results = {"prediction": np.array(classes)[likeliest]}
    results |= {f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)}
    if has_intervals:
        ends = model.predict_interval(rows, **interval, **given)
        lower, upper = (end.reshape(len(rows), -1).T for end in ends)
        about = classes if len(lower) > 1 else [classes[target.event]]
        for name, low, high in zip(about, lower, upper, strict=True):
            results |= {f"lower_{name}": low, f"upper_{name}": high}
    return results


@contextlib.contextmanager
def _labelled(
    model: Any, data: Input, by: list[str] | None = None
) -> Iterator[tuple[pa.Table, dict[str, Any], list[str]]]:
    """The rows with their target, the roles that were values, and the columns in `by`."""
    schema = model.model_.schema
    targets = [name for value in schema.reader.response for name in value.columns]
    targets = targets or [schema.target.name]
    with data.rereadable() as data:
        names = split_names(by, data.names())
        require_columns([*targets, *names], data.names())
        with opened(model, data, [*targets, *schema.reader.named.values(), *names]) as (table, *_):
            yield *split_given(model, table.read()), names


def write_report(path: Path, data: Input, out: Path, held_out: bool) -> None:
    check_output(out, path, *data.files())
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is HTML, so name it {out.with_suffix('.html')}.")
    model = load(path)
    with _labelled(model, data) as (rows, given, _):
        od.plots.report(model, rows, out, held_out=held_out, **given)
    print(f"Wrote {out}.", file=sys.stderr)


def write_result(table: Table, out: Path | None, as_json: bool = False) -> None:
    """To a file in the format of its suffix, or printed."""
    if out is None:
        print(table.to_json() if as_json else table)
    elif as_json or out.suffix.lower() == ".json":
        with atomic_write(out) as file:
            file.write(f"{table.to_json()}\n".encode())
    else:
        (table.to_excel if out.suffix.lower() == ".xlsx" else table.to_csv)(out)


def show_summary(path: Path, out: Path | None, as_json: bool, showing: dict[str, Any]) -> None:
    check_output(out, path)
    model, showing = load(path), {k: v for k, v in showing.items() if v is not None}
    if unused := showing.keys() - inspect.signature(model.summary).parameters.keys():
        raise InputError(f"--{min(unused)} has no effect on a {type(model).__name__}.")
    write_result(model.summary(**showing), out, as_json)


def evaluate_table(
    path: Path, data: Input, by: list[str] | None, method: str, out: Path | None, as_json: bool
) -> None:
    check_output(out, path, *data.files())
    model = load(path)
    evaluate = method_of(model, "evaluate")
    with _labelled(model, data, None if by == [PREDICTION] else by) as (rows, given, names):
        if model.model_.schema.reader.columns is None:
            target = model.model_.schema.target.name
            given["y"], rows = rows[target], rows.drop_columns([target])
        table = evaluate(rows, names or (by and PREDICTION), method=method, **given)
    write_result(table, out, as_json)
