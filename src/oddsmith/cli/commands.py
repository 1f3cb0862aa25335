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


def _column(text: str) -> typer.models.OptionInfo:
    return Option(metavar="COLUMN", help=text)  # type: ignore[no-any-return]


def _columns(text: str) -> typer.models.OptionInfo:
    return Option(metavar="COLUMNS", help=f"{text} Repeat it, or use commas.")  # type: ignore[no-any-return]


def _name(text: str) -> typer.models.OptionInfo:
    return Option(metavar="NAME", help=text)  # type: ignore[no-any-return]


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
            "logistic, softmax, probit, fisher, lda, qda, naive_bayes, or a GLM family: gaussian, "
            "binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie."
        ),
    ] = None,
    formula: Annotated[str | None, Option(help='Such as "late ~ carrier + spline(hour)".')] = None,
    prior: Annotated[
        str | None, _name("auto, weak, adaptive, none, ard, jeffreys, normal or normal:PRECISION.")
    ] = None,
    posterior: Annotated[str | None, _name("auto, laplace, ep, diagonal, mcmc or mode.")] = None,
    seed: Annotated[int | None, Option(help="The random seed of --posterior mcmc.")] = None,
    link: Annotated[str | None, _name("A GLM's link, if not the usual one.")] = None,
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
    groups: Annotated[str | None, _column("Cluster the standard errors by it.")] = None,
    label_noise: Annotated[
        str | None, Option(metavar="RATE", help="A rate, FALSE_POSITIVE,FALSE_NEGATIVE, or auto.")
    ] = None,
    dispersion: Annotated[str | None, Option(metavar="VALUE", help="A number, or pearson.")] = None,
    power: Annotated[float | None, Option(help="Tweedie's variance power.")] = None,
    ratios: Annotated[bool, Option("--ratios", help="Show odds, risk or rate ratios.")] = False,
    reference: Annotated[
        str | None, Option(metavar="LABEL", help="Softmax's reference class.")
    ] = None,
    level: Level = 0.95,
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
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
        },
        lists={"categorical": categorical, "drop": drop, "keep": keep},
        options={
            "formula": formula,
            "prior": prior,
            "posterior": posterior,
            "random_state": seed,
            "link": link,
            "event": event,
            "weights": weight_kind,
            "missing": missing,
            "errors": errors,
            "label_noise": label_noise,
            "dispersion": dispersion,
            "power": power,
            "n_jobs": jobs,
        },
        showing={
            "ratios": ratios or None,
            "reference": reference,
            "level": None if level == 0.95 else level,
        },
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
    predict_table(model, rows, out, carry, level)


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
    to: Annotated[Literal["sql", "onnx"], Option(help="The format.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="By default SQL is printed, and ONNX goes beside MODEL."),
    ] = None,
    dialect: Annotated[str, _name("The SQL dialect.")] = "duckdb",
) -> None:
    """Write the model's plug-in prediction as SQL or as an ONNX graph."""
    from oddsmith.cli.using import export_model

    export_model(model, to, out, dialect)
