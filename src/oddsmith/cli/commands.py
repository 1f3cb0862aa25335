"""The commands and their options."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import oddsmith
from oddsmith.cli.files import Input

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Data = Annotated[
    str, Argument(metavar="DATA", help="A file, a glob, a Parquet folder, or - for standard input.")
]
Saved = Annotated[Path, Argument(metavar="MODEL", help="A file from `oddsmith fit --out`.")]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, if the file is unclear.")
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None, Option(help="How to read 01/02/2024.")
]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether a row names the columns.")
]
Separator = Annotated[str | None, Option(metavar="MARK", help="A character, tab or space.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="A text file's, such as cp1252.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="A worksheet's name or number.")]
Level = Annotated[float, Option(help="The level of the intervals.")]
Ratios = Annotated[bool, Option("--ratios", help="Show odds, risk or rate ratios.")]
Reference = Annotated[str | None, Option(metavar="LABEL", help="Softmax's reference class.")]
Json = Annotated[bool, Option("--json", help="Print the table as JSON.")]
Result = Annotated[
    Path | None, Option(metavar="FILE", help="CSV, xlsx, Parquet or JSON. By default, printed.")
]
Exposure = Annotated[
    str | None, Option(metavar="VALUE", help="A number or a column, in place of the fitted one.")
]


def _column(text: str) -> typer.models.OptionInfo:
    return Option(metavar="COLUMN", help=text)  # type: ignore[no-any-return]


def _columns(text: str) -> typer.models.OptionInfo:
    return Option(metavar="COLUMNS", help=f"{text} Repeat it, or use commas.")  # type: ignore[no-any-return]


def _name(text: str) -> typer.models.OptionInfo:
    return Option(metavar="NAME", help=text)  # type: ignore[no-any-return]


def _showing(ratios: bool, reference: str | None, level: float) -> dict[str, object]:
    """The summary's options, with `None` for each that was not given."""
    return {
        "ratios": ratios or None,
        "reference": reference,
        "level": None if level == 0.95 else level,
    }


def _version(wanted: bool) -> None:
    if wanted:
        print(f"oddsmith {oddsmith.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian linear classification and GLMs, from a table."""


@app.command()
def fit(
    data: Data,
    target: Annotated[
        str | None, _column("What to predict. A formula can name it instead.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="MODEL", help="Save the model here.")] = None,
    model: Annotated[
        str | None,
        _name(
            "logistic, softmax, probit, ordinal, conditional, fisher, lda, qda, naive_bayes, or a "
            "GLM family: gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, "
            "tweedie."
        ),
    ] = None,
    formula: Annotated[str | None, Option(help='Such as "late ~ carrier + spline(hour)".')] = None,
    prior: Annotated[
        str | None,
        _name(
            "auto, weak, adaptive, none, ard, jeffreys, normal[:PRECISION], lasso[:RATE[:RIDGE]] "
            "or lasso-by-term[:RATE[:RIDGE]]. RATE is auto, or one or more falling numbers."
        ),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=LOW:HIGH",
            help="Such as debt=0: or age=-1:1. One value pins it. Repeat it.",
        ),
    ] = None,
    posterior: Annotated[str | None, _name("auto, laplace, ep, diagonal, mcmc or mode.")] = None,
    seed: Annotated[int | None, Option(help="The random seed of --posterior mcmc.")] = None,
    link: Annotated[str | None, _name("A GLM's or ordinal model's link.")] = None,
    order: Annotated[
        str | None, Option(metavar="LABELS", help="Ordered classes, from the lowest: low,mid,high.")
    ] = None,
    event: Annotated[
        str | None, Option(metavar="LABEL", help="The label that results are about.")
    ] = None,
    weights: Annotated[str | None, _column("Each row's weight.")] = None,
    weight_kind: Annotated[str | None, _name("frequency, precision or sampling.")] = None,
    offset: Annotated[str | None, _column("Added to the linear predictor.")] = None,
    exposure: Annotated[
        str | None, _column("Its logarithm is added to the linear predictor.")
    ] = None,
    categorical: Annotated[list[str] | None, _columns("Number codes to take as factors.")] = None,
    drop: Annotated[list[str] | None, _columns("Leave these out.")] = None,
    keep: Annotated[
        list[str] | None, _columns("Use these, though they look like identifiers.")
    ] = None,
    missing: Annotated[str | None, _name("auto, indicator, drop or raise.")] = None,
    errors: Annotated[str | None, _name("observed, expected, HC0, HC1 or HC3.")] = None,
    groups: Annotated[
        str | None, _column("A conditional model's sets, or the errors' clusters.")
    ] = None,
    strata: Annotated[str | None, _column("A survey's strata. --groups are its units.")] = None,
    class_weight: Annotated[
        str | None, Option(metavar="WEIGHTS", help="balanced, or LABEL=WEIGHT,LABEL=WEIGHT.")
    ] = None,
    no_intercept: Annotated[bool, Option("--no-intercept", help="Fit none.")] = False,
    label_noise: Annotated[
        str | None, Option(metavar="RATE", help="A rate, FALSE_POSITIVE,FALSE_NEGATIVE, or auto.")
    ] = None,
    dispersion: Annotated[str | None, Option(metavar="VALUE", help="A number, or pearson.")] = None,
    power: Annotated[float | None, Option(help="Tweedie's variance power.")] = None,
    ratios: Ratios = False,
    reference: Reference = None,
    level: Level = 0.95,
    json: Json = False,
    decimal: Decimal = None,
    dates: Dates = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Fit on this Dask cluster.")
    ] = None,
    jobs: Annotated[int | None, Option(help="Threads. By default, all.")] = None,
) -> None:
    """Fit a model to a table, and print its summary."""
    from oddsmith.cli.fitting import fit_table

    fit_table(
        Input(data, decimal, dates, header, separator, encoding, sheet),
        out,
        model,
        roles={
            "y": target,
            "sample_weight": weights,
            "offset": offset,
            "exposure": exposure,
            "groups": groups,
            "strata": strata,
        },
        lists={"categorical": categorical, "drop": drop, "keep": keep},
        options={
            "formula": formula,
            "prior": prior,
            "bounds": bounds or None,
            "posterior": posterior,
            "random_state": seed,
            "link": link,
            "order": order,
            "event": event,
            "weights": weight_kind,
            "missing": missing,
            "errors": errors,
            "class_weight": class_weight,
            "fit_intercept": False if no_intercept else None,
            "label_noise": label_noise,
            "dispersion": dispersion,
            "power": power,
            "n_jobs": jobs,
        },
        showing=_showing(ratios, reference, level),
        as_json=json,
        scheduler=scheduler,
    )


@app.command()
def predict(
    model: Saved,
    data: Data,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="CSV or Parquet. By default, printed.")
    ] = None,
    carry: Annotated[
        list[str] | None,
        Option(
            "--carry",
            "--keep",
            metavar="COLUMNS",
            help="Copy these to the output, such as identifiers.",
        ),
    ] = None,
    level: Level = 0.95,
    interval: Annotated[
        Literal["mean", "outcome"], Option(help="What a GLM's lower and upper limits are for.")
    ] = "mean",
    reasons: Annotated[
        int | None, Option(metavar="N", help="Add each row's N most adverse terms.")
    ] = None,
    exposure: Exposure = None,
    decimal: Decimal = None,
    dates: Dates = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Write each row's prediction, probabilities and intervals."""
    from oddsmith.cli.using import predict_table

    rows = Input(data, decimal, dates, header, separator, encoding, sheet)
    predict_table(model, rows, out, carry, {"level": level, "kind": interval}, reasons, exposure)


@app.command()
def summary(
    model: Saved,
    ratios: Ratios = False,
    reference: Reference = None,
    level: Level = 0.95,
    json: Json = False,
    out: Result = None,
) -> None:
    """Print a saved model's summary."""
    from oddsmith.cli.using import show_summary

    show_summary(model, out, json, _showing(ratios, reference, level))


@app.command()
def evaluate(
    model: Saved,
    data: Data,
    by: Annotated[
        list[str] | None, _columns("Break the figures down by these, or by prediction.")
    ] = None,
    plug_in: Annotated[
        bool, Option("--plug-in", help="Measure the exported prediction in full.")
    ] = False,
    json: Json = False,
    out: Result = None,
    decimal: Decimal = None,
    dates: Dates = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Print actual against expected, the loss, AUC or Gini, and calibration on DATA."""
    from oddsmith.cli.using import evaluate_table

    rows = Input(data, decimal, dates, header, separator, encoding, sheet)
    evaluate_table(model, rows, by, "plug_in" if plug_in else "auto", out, json)


@app.command()
def report(
    model: Saved,
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")] = Path(
        "report.html"
    ),
    held_out: Annotated[
        bool, Option("--held-out", help="The model has seen none of DATA.")
    ] = False,
    decimal: Decimal = None,
    dates: Dates = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Write one HTML page on the model and how it does on DATA."""
    from oddsmith.cli.using import write_report

    rows = Input(data, decimal, dates, header, separator, encoding, sheet)
    write_report(model, rows, out, held_out)


@app.command()
def export(
    model: Saved,
    to: Annotated[
        Literal["sql", "onnx", "rate-table", "scorecard", "contributions", "reasons"],
        Option(help="The prediction, a table, or the SQL of contributions or reasons."),
    ],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A table goes to CSV, xlsx or SQL by the suffix. By default ONNX goes beside "
            "MODEL, and the rest are printed.",
        ),
    ] = None,
    dialect: Annotated[str, _name("The SQL dialect.")] = "duckdb",
    exposure: Exposure = None,
    data: Annotated[
        str | None, Option(metavar="FILE", help="The rows whose exposures a table shows.")
    ] = None,
    base: Annotated[
        list[str] | None, Option(metavar="TERM=LEVEL", help="A table's base level. Repeat it.")
    ] = None,
    fallbacks: Annotated[
        bool, Option("--fallbacks", help="List a new level and a missing value for every term.")
    ] = False,
    level: Annotated[float | None, Option(help="That of a rate table's intervals.")] = None,
    points: Annotated[float | None, Option(help="A scorecard's score at --odds: 600.")] = None,
    odds: Annotated[float | None, Option(help="The odds against the event there: 50.")] = None,
    pdo: Annotated[float | None, Option(help="The points that double the odds: 20.")] = None,
    table: Annotated[str | None, _name("The database table that reasons are for.")] = None,
    top: Annotated[int | None, Option(help="How many reasons: 4.")] = None,
    carry: Annotated[list[str] | None, _columns("Copy these beside the reasons.")] = None,
    decimal: Decimal = None,
    dates: Dates = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Write the plug-in prediction as SQL, ONNX, a rate table or a scorecard."""
    from oddsmith.cli.exporting import export_model

    rows = None if data is None else Input(data, decimal, dates, header, separator, encoding, sheet)
    options = {"exposure": exposure, "base": base, "level": level, "table": table, "top": top}
    more = {"points": points, "odds": odds, "pdo": pdo, "fallbacks": fallbacks or None}
    export_model(model, to, out, dialect, rows, {**options, **more, "carry": carry})
