"""`oddsmith fit`: from the options to an estimator, and from the file to its rows."""

import contextlib
import csv
import importlib
import inspect
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import narwhals as nw

import oddsmith as od
from oddsmith.cli.files import Input, check_output, split_names
from oddsmith.cli.running import FLAGS
from oddsmith.errors import InputError, import_extra
from oddsmith.features.batch import Reader
from oddsmith.features.request import Request, plan_reading, wanted_readings
from oddsmith.likelihoods.families import FAMILIES
from oddsmith.models.options import choose
from oddsmith.sources.files import FileTable
from oddsmith.sources.threads import ThreadBudget

LARGE_BYTES = 2**25
MODELS: dict[str, tuple[str, dict[str, str]]] = {
    "logistic": ("LogisticRegression", {}),
    "softmax": ("LogisticRegression", {}),
    "probit": ("ProbitRegression", {}),
    "ordinal": ("OrdinalRegression", {}),
    "conditional": ("ConditionalLogisticRegression", {}),
    "fisher": ("FisherDiscriminant", {}),
    "lda": ("GaussianClassifier", {"covariance": "shared"}),
    "qda": ("GaussianClassifier", {"covariance": "per_class"}),
    "naive_bayes": ("GaussianClassifier", {"covariance": "diagonal"}),
    **{family: ("GLM", {"family": family}) for family in ("binomial", *FAMILIES)},
}
PRIORS = ("auto", "weak", "adaptive", "none", "ard", "jeffreys", "firth", "normal")
LASSOS = ("lasso", "lasso-by-term")


def fit_table(
    data: Input,
    out: Path | None,
    model: str | None,
    *,
    roles: dict[str, Any],
    lists: dict[str, list[str] | None],
    options: dict[str, Any],
    showing: dict[str, Any],
    as_json: bool,
    scheduler: str | None,
) -> None:
    check_output(out, *data.files())
    roles, options, showing = (
        {k: v for k, v in d.items() if v is not None} for d in (roles, options, showing)
    )
    formula, name = options.get("formula"), model and model.lower().replace("-", "_")
    if not ("y" in roles or Request(None, formula).response):
        raise InputError("Say what to predict, with --target COLUMN or a formula's left side.")

    with contextlib.ExitStack() as cleanup:
        data = cleanup.enter_context(data.rereadable())
        columns = data.names()
        named: Any = {
            option: split_names(names, columns) for option, names in lists.items() if names
        }
        reader, recipe, _ = plan_reading(columns, roles, (), Request(None, formula, **named))
        with _importing_meanwhile(data):
            table = cleanup.enter_context(data.open(reader.needed, wanted_readings(reader, recipe)))
        name = name or ("ordinal" if "order" in options else _model_for(table, reader))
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
        estimator = estimator_class(**fixed, **options, **named)
        with _on_cluster(table, scheduler) if scheduler else contextlib.nullcontext(table) as rows:
            estimator.fit(rows, **roles)
    summary = estimator.summary(**showing)
    if out:
        estimator.save(out)
    print(summary.to_json() if as_json else summary)


@contextlib.contextmanager
def _importing_meanwhile(data: Input) -> Iterator[None]:
    """The estimators and Numba take as long to import as a large file does to parse."""
    if sum(path.stat().st_size for path in data.files()) < LARGE_BYTES:
        yield
        return
    with ThreadBudget() as budget, ThreadPoolExecutor(1) as importer:
        budget.claim()  # which lists the loaded libraries, and must not while others are loading
        for module in ("oddsmith.estimators.classifiers", "oddsmith.designs.kernels"):
            importer.submit(importlib.import_module, module)
        yield


def _model_for(table: FileTable, reader: Reader) -> str:
    target, seen = reader.named["y"], set[Any]()
    if len(reader.response) > 1:
        return "binomial"
    if reader.response and not reader.response[0].is_condition:
        raise InputError(
            f"The target is {reader.response[0].name}. Give --model, such as gaussian."
        )
    for batch in () if reader.response else table.batches([target]):
        values = nw.from_native(batch)[target].drop_nulls()
        if not values.dtype.is_numeric():
            return "logistic"
        seen |= {value for value in values.unique().head(4).to_list() if value == value}
        if len(seen) > 2:
            whole = all(float(value).is_integer() for value in seen)
            choices = (
                "softmax for class codes, ordinal for grades, poisson for counts, or " * whole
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
            choose("prior", name, PRIORS + LASSOS)
            if name in LASSOS:
                return _lasso(*precision.split(":", 1), by_term=name != "lasso")
            if name == "normal":
                return od.Normal(precision=float(precision or 1))
            return {"none": None, "firth": "jeffreys"}.get(text.lower(), text.lower())
        if option == "bounds":
            return _bounds(text)
        if option == "order":  # a label that holds a comma goes in double quotes
            return next(csv.reader([text], skipinitialspace=True))
        if option == "class_weight" and text != "balanced":
            pairs = (pair.rpartition("=") for pair in text.split(","))
            return {label.strip(): float(weight) for label, _, weight in pairs}
        if option in ("label_noise", "dispersion") and text not in ("auto", "pearson"):
            numbers = tuple(map(float, text.split(",")))
            return numbers if len(numbers) > 1 else numbers[0]
    except InputError:
        raise
    except ValueError:
        raise InputError(f"--{FLAGS.get(option, option)} needs a number in {text!r}.") from None
    return text.upper() if option == "errors" and text.lower().startswith("hc") else text


def _lasso(rates: str, ridge: str = "0", *, by_term: bool) -> Any:
    if rates in ("", "auto"):
        return od.Lasso("auto", float(ridge), by_term)
    numbers = list(map(float, rates.split(",")))
    return od.Lasso(numbers if len(numbers) > 1 else numbers[0], float(ridge), by_term)


def _bounds(texts: list[str]) -> dict[str, tuple[float | None, ...]]:
    """From NAME=LOW:HIGH, where either may be empty, or NAME=VALUE."""
    bounds: dict[str, tuple[float | None, ...]] = {}
    for text in texts:
        name, _, ends = text.rpartition("=")
        if not (name and ends) or name in bounds:
            raise InputError(f"--bounds takes NAME=LOW:HIGH, once for each name, and not {text!r}.")
        pair = ends.split(":") if ":" in ends else [ends, ends]
        bounds[name] = tuple(float(end) if end.strip() else None for end in pair)
    return bounds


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
        if table.path.lower().endswith((".parquet", ".pq")) and "*" not in str(
            Path(table.path).parent
        ):
            yield frames.read_parquet(Path(table.path).expanduser().absolute().as_posix())
        else:
            parts = [client.scatter(batch.to_pandas()) for batch in table.batches()]
            rows = frames.from_delayed(parts, verify_meta=False)
            yield rows.assign(**dict.fromkeys(set(table.names) - set(rows.columns), 0))
