"""`oddsmith export`: a model as SQL or ONNX, or its rate table or scorecard."""

import sys
from pathlib import Path
from typing import Any

import oddsmith as od
from oddsmith.atomic import atomic_write
from oddsmith.cli.files import Input, check_output, split_names
from oddsmith.cli.using import load, method_of, number_or_name, opened, split_given, write_result
from oddsmith.errors import InputError

FLAGS_OF = {
    "sql": {"exposure"},
    "onnx": {"exposure"},
    "contributions": set(),
    "reasons": {"table", "top", "carry"},
    "rate-table": {"data", "base", "fallbacks", "level"},
    "scorecard": {"data", "base", "fallbacks", "points", "odds", "pdo"},
}


def export_model(
    path: Path, to: str, out: Path | None, dialect: str, data: Input | None, options: dict[str, Any]
) -> None:
    options = {
        name: value for name, value in (options | {"data": data}).items() if value is not None
    }
    if unused := options.keys() - FLAGS_OF[to]:
        raise InputError(f"--{min(unused)} has no effect with --to {to}.")
    if lacking := FLAGS_OF[to] & {"data", "table"} - options.keys():
        raise InputError(f"--to {to} needs --{min(lacking)}.")
    out = out or (path.with_suffix(".onnx") if to == "onnx" else None)
    check_output(out, path, *(data.files() if data else ()))
    model = load(path)
    if "exposure" in options:
        options["exposure"] = number_or_name(options["exposure"])
    if to == "onnx":
        od.export.to_onnx(model, out, **options)
        caveat = "It gives plug-in predictions, not those averaged over the posterior."
        print(f"Wrote {out}. {caveat}", file=sys.stderr)
    elif to == "sql":
        _write_sql(od.export.to_sql(model, dialect, **options), out)
    elif to == "contributions":
        _write_sql(od.export.contributions_sql(model, dialect), out)
    elif to == "reasons":
        options["carry"] = split_names(options.get("carry"), ())
        _write_sql(od.export.reasons_sql(model, dialect=dialect, **options), out)
    else:
        table = _table(model, to.replace("-", "_"), **options)
        if out and out.suffix.lower() == ".sql":
            _write_sql(od.export.to_sql(table, dialect), out)
        else:
            write_result(table, out)


def _table(model: Any, method: str, data: Input, base: Any = (), **options: Any) -> Any:
    """A scorecard is at an offset of zero, so it reads none."""
    make, is_rate = method_of(model, method), method == "rate_table"
    if odd := [setting for setting in base if "=" not in setting]:
        raise InputError(f"--base takes TERM=LEVEL, not {odd[0]!r}.")
    options["base"] = dict(setting.split("=", 1) for setting in base)
    weights = model.model_.schema.reader.keeping(["sample_weight"]).named.values()
    with opened(model if is_rate else model._without_offsets(), data, list(weights)) as (table, *_):
        rows, given = split_given(model, table.read()) if is_rate else (table.read(), {})
        return make(rows, **given, **options)


def _write_sql(text: str, out: Path | None) -> None:
    if out is None:
        print(text)
        return
    with atomic_write(out) as file:
        file.write(f"{text}\n".encode())
