"""`oddsmith fit`: from the options to an estimator, and from the file to its rows."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import narwhals as nw

import oddsmith as od
from oddsmith.cli.files import check_output, split_names
from oddsmith.cli.running import FLAGS
from oddsmith.errors import InputError, import_extra
from oddsmith.features.batch import require_columns
from oddsmith.features.formula import parse, target_of
from oddsmith.likelihoods.families import FAMILIES
from oddsmith.models.options import choose
from oddsmith.sources.files import FileTable, column_names, open_table
from oddsmith.sources.raw import Kind

MODELS: dict[str, tuple[str, dict[str, str]]] = {
    "logistic": ("LogisticRegression", {}),
    "softmax": ("LogisticRegression", {}),
    "probit": ("ProbitRegression", {}),
    "fisher": ("FisherDiscriminant", {}),
    "lda": ("GaussianClassifier", {"covariance": "shared"}),
    "qda": ("GaussianClassifier", {"covariance": "per_class"}),
    "naive_bayes": ("GaussianClassifier", {"covariance": "diagonal"}),
    **{family: ("GLM", {"family": family}) for family in ("binomial", *FAMILIES)},
}


def fit_table(
    data: str,
    out: Path | None,
    model: str | None,
    *,
    roles: dict[str, Any],
    lists: dict[str, list[str] | None],
    options: dict[str, Any],
    showing: dict[str, Any],
    reading: dict[str, Any],
    as_json: bool,
    scheduler: str | None,
) -> None:
    check_output(out, data)
    roles, options, showing = (
        {k: v for k, v in d.items() if v is not None} for d in (roles, options, showing)
    )
    columns, formula = column_names(data), options.get("formula")
    if not (target := roles.setdefault("y", formula and target_of(formula))):
        raise InputError("Say what to predict, with --target COLUMN or a formula's left side.")
    named = {option: split_names(names, columns) for option, names in lists.items() if names}
    require_columns(
        [*roles.values(), *(name for names in named.values() for name in names)], columns
    )
    features = [name for name in columns if name not in [*roles.values(), *named.get("drop", ())]]
    factors = named.get("categorical", [])
    if formula:
        parsed = parse(formula, features)
        features = [*parsed.columns, *(value.column for value in parsed.offsets)]
        factors = factors + [v.inputs[0].column for v in parsed.variables if v.function == "C"]
    kinds: dict[str, Kind] = dict.fromkeys(factors, "text")

    with open_table(data, columns=[*features, *roles.values()], kinds=kinds, **reading) as table:
        name = (model or _model_for(table, target)).lower().replace("-", "_")
        choose("model", name, MODELS)
        estimator_class, fixed = getattr(od, MODELS[name][0]), MODELS[name][1]
        for given, function in (
            (options, estimator_class),
            (roles, estimator_class.fit),
            (showing, estimator_class.summary),
        ):
            if unused := given.keys() - inspect.signature(function).parameters.keys():
                raise InputError(
                    f"--{FLAGS.get(option := min(unused), option)} has no effect on a {name} model."
                )
        options = {option: _value(option, text) for option, text in options.items()}
        estimator = estimator_class(**fixed, **options, **named, verbose=sys.stderr.isatty())
        with _on_cluster(table, scheduler) if scheduler else contextlib.nullcontext(table) as rows:
            estimator.fit(rows, **roles).set_params(verbose=False)
    summary = estimator.summary(**showing)
    if out:
        estimator.save(out)
    print(summary.to_json() if as_json else summary)


def _model_for(table: FileTable, target: str) -> str:
    seen: set[Any] = set()
    for batch in table.batches([target]):
        values = nw.from_native(batch)[target].drop_nulls()
        if not values.dtype.is_numeric():
            return "logistic"
        seen |= {value for value in values.unique().head(4).to_list() if value == value}
        if len(seen) > 2:
            whole = all(float(value).is_integer() for value in seen)
            choices = (
                "softmax for class codes, poisson for counts, or " * whole
                + "gaussian or gamma for measurements"
            )
            raise InputError(
                f"The target {target!r} is a number with more than two values. Give --model: "
                f"{choices}."
            )
    return "logistic"


def _value(option: str, text: Any) -> Any:
    """What an option's text stands for."""
    try:
        if option == "prior":
            name, _, precision = text.lower().partition(":")
            choose("prior", name, ("auto", "none", "ard", "jeffreys", "firth", "normal"))
            if name == "normal":
                return od.Normal(precision=float(precision or 1))
            return {"none": None, "firth": "jeffreys"}.get(text.lower(), text.lower())
        if option in ("label_noise", "dispersion") and text not in ("auto", "pearson"):
            numbers = tuple(map(float, text.split(",")))
            return numbers if len(numbers) > 1 else numbers[0]
    except InputError:
        raise
    except ValueError:
        raise InputError(f"--{FLAGS.get(option, option)} needs a number in {text!r}.") from None
    return text.upper() if option == "errors" and text.lower().startswith("hc") else text


@contextlib.contextmanager
def _on_cluster(table: FileTable, address: str) -> Iterator[Any]:
    """Workers read Parquet themselves. Other files are read here, and sent."""
    distributed = import_extra("distributed", "dask")
    frames = import_extra("dask.dataframe", "dask")
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError):
        raise InputError(f"There is no Dask scheduler at {address}.") from None
    with client:
        if table.path.lower().endswith((".parquet", ".pq")):
            yield frames.read_parquet(Path(table.path).expanduser().absolute().as_posix())
        else:
            parts = [client.scatter(batch.to_pandas()) for batch in table.batches()]
            rows = frames.from_delayed(parts, verify_meta=False)
            yield rows.assign(**dict.fromkeys(set(table.names) - set(rows.columns), 0))
