"""The commands that take a saved model."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import oddsmith as od
from oddsmith.atomic import atomic_write
from oddsmith.cli.files import Input, check_output, split_names
from oddsmith.errors import InputError
from oddsmith.estimators.base import Supervised
from oddsmith.estimators.progress import progress_bar
from oddsmith.features.batch import require_columns
from oddsmith.sources.data_source import Progress
from oddsmith.sources.files import FileTable, write_table


def _load(path: Path) -> Any:
    model = od.load(path)
    if not isinstance(model, Supervised):
        raise InputError(f"{path} holds a {type(model).__name__}, which makes no predictions.")
    return model.set_params(verbose=False)


@contextlib.contextmanager
def _opened(
    model: Any, data: Input, extra: list[str], carry: list[str] | None = None
) -> Iterator[tuple[FileTable, list[str], list[str]]]:
    """The table, read as in training, with the model's own columns and those to carry."""
    schema = model.model_.schema
    with data.rereadable() as data:
        columns = data.names()
        carried = split_names(carry, columns)
        needed = schema.reader.keeping(["offset", "exposure"]).needed + list(schema.given)
        if schema.reader.columns is None:
            needed = [name for name in columns if name not in (*extra, *carried)]
        require_columns([*needed, *carried], columns)
        kinds = dict.fromkeys(carried, "text") | {
            name: reading for name, reading in schema.readings.items() if name in (*needed, *extra)
        }
        with data.open([*needed, *extra, *carried], kinds) as table:
            yield table, needed, carried


def predict_table(
    path: Path, data: Input, out: Path | None, carry: list[str] | None, level: float
) -> None:
    check_output(out, path, *data.files())
    model = _load(path)

    def predictions(show: Progress | None) -> Iterator[pa.Table]:
        done, cells_a_row = 0, len(table.names) + 3 * len(model.model_.schema.target.names)
        for batch in table.batches(rows=max(256, 2**21 // cells_a_row)):
            results = _results(model, batch.select(needed), level)
            names = [f"{name} (input)" if name in results else name for name in carried]
            columns = [*(batch[name] for name in carried), *results.values()]
            yield pa.table(columns, names=[*names, *results])
            done += len(batch)
            if show:
                show(1, done, table.n_rows)

    with (
        _opened(model, data, [], carry) as (table, needed, carried),
        progress_bar(sys.stderr.isatty() and out is not None) as show,
    ):
        write_table(predictions(show), out)


def _split_given(model: Any, rows: pa.Table) -> tuple[pa.Table, dict[str, Any]]:
    """An offset or exposure that was values in fitting is read from the column of that name."""
    roles = list(model.model_.schema.given)
    return rows.drop_columns(roles), {role: rows[role] for role in roles}


def _results(model: Any, rows: pa.Table, level: float) -> dict[str, Any]:
    rows, given = _split_given(model, rows)
    target, classes = model.model_.schema.target, model.model_.schema.target.names
    has_intervals = getattr(model, "posterior", "mode") != "mode"
    if isinstance(model, od.GLM):
        ends = model.predict_interval(rows, level, **given) if has_intervals else ()
        return dict(
            zip(
                ("prediction", "lower", "upper"),
                (model.predict(rows, **given), *ends),
                strict=False,
            )
        )
    probabilities = model.predict_proba(rows, **given)
    results = {"prediction": np.array(classes)[probabilities.argmax(axis=1)]}
    results |= {f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)}
    if has_intervals:
        ends = model.predict_interval(rows, level, **given)
        lower, upper = (end.reshape(len(rows), -1).T for end in ends)
        about = classes if len(lower) > 1 else [classes[target.event]]
        for name, low, high in zip(about, lower, upper, strict=True):
            results |= {f"lower_{name}": low, f"upper_{name}": high}
    return results


def write_report(path: Path, data: Input, out: Path, held_out: bool) -> None:
    check_output(out, path, *data.files())
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is HTML, so name it {out.with_suffix('.html')}.")
    model = _load(path)
    schema = model.model_.schema
    targets = [name for value in schema.reader.response for name in value.columns]
    targets = targets or [schema.target.name]
    with _opened(model, data, [*targets, *schema.reader.named.values()]) as (table, _, _):
        require_columns(targets, table.names)
        rows, given = _split_given(model, table.read())
        od.plots.report(model, rows, out, held_out=held_out, **given)
    print(f"Wrote {out}.", file=sys.stderr)


def export_model(path: Path, to: str, out: Path | None, dialect: str) -> None:
    out = out or (path.with_suffix(".onnx") if to == "onnx" else None)
    check_output(out, path)
    model = _load(path)
    if to == "onnx":
        od.export.to_onnx(model, out)
        caveat = "It gives plug-in predictions, not those averaged over the posterior."
        print(f"Wrote {out}. {caveat}", file=sys.stderr)
    elif out:
        with atomic_write(out) as file:
            file.write(f"{od.export.to_sql(model, dialect)}\n".encode())
    else:
        print(od.export.to_sql(model, dialect))
