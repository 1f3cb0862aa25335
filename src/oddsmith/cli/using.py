"""The commands that take a saved model."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import oddsmith as od
from oddsmith.atomic import atomic_write
from oddsmith.cli.files import check_output, split_names
from oddsmith.errors import InputError
from oddsmith.estimators.base import Supervised
from oddsmith.estimators.progress import progress_bar
from oddsmith.features.batch import require_columns
from oddsmith.sources.files import FileTable, column_names, open_table, write_table
from oddsmith.sources.supply import Progress


def _load(path: Path) -> Any:
    model = od.load(path)
    if not isinstance(model, Supervised):
        raise InputError(f"{path} holds a {type(model).__name__}, which makes no predictions.")
    return model.set_params(verbose=False)


def _open(
    model: Any, data: str, extra: list[str], as_text: list[str], reading: dict[str, Any]
) -> tuple[FileTable, list[str]]:
    """Columns are read as the kinds that they had in training. Also returns the model's own."""
    schema, columns = model.model_.schema, column_names(data)
    needed = schema.reader.keeping(["offset", "exposure"]).needed + list(schema.given)
    if schema.reader.columns is None:
        needed = [name for name in columns if name not in (*extra, *as_text)]
    require_columns([*needed, *as_text], columns)
    kinds = dict.fromkeys(as_text, "text") | schema.kinds
    return open_table(data, columns=[*needed, *extra, *as_text], kinds=kinds, **reading), needed


def predict_table(
    path: Path,
    data: str,
    out: Path | None,
    carry: list[str] | None,
    level: float,
    reading: dict[str, Any],
) -> None:
    check_output(out, path, data)
    model = _load(path)
    carried = split_names(carry, column_names(data) if carry else ())
    table, needed = _open(model, data, [], carried, reading)
    cells_a_row = len(table.names) + 3 * len(model.model_.schema.target.names)

    def predictions(show: Progress | None) -> Iterator[pa.Table]:
        done = 0
        for batch in table.batches(rows=max(256, 2**21 // cells_a_row)):
            results = _results(model, batch.select(needed), level)
            names = [f"{name} (input)" if name in results else name for name in carried]
            columns = [*(batch[name] for name in carried), *results.values()]
            yield pa.table(columns, names=[*names, *results])
            done += len(batch)
            if show:
                show(1, done, table.n_rows)

    with table, progress_bar(sys.stderr.isatty() and out is not None) as show:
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


def write_report(path: Path, data: str, out: Path, held_out: bool, reading: dict[str, Any]) -> None:
    check_output(out, path, data)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is HTML, so name it {out.with_suffix('.html')}.")
    model = _load(path)
    schema = model.model_.schema
    require_columns([schema.target.name], column_names(data))
    extra = [schema.target.name, *schema.reader.named.values()]
    with _open(model, data, extra, [], reading)[0] as table:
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
