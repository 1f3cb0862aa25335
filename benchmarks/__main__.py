"""Run the chosen suites or cases, and print Markdown tables."""

import argparse
import os
import platform
import sys
from importlib import metadata
from pathlib import Path

from . import (
    coverage,
    csv_race,
    default,
    gpu,
    grid,
    groups,
    headline,
    language,
    models,
    outcomes,
    quality,
    sampling,
    scale,
    serving,
    shapes,
    sparsity,
    survey,
)
from .harness import Run

SUITES = {
    "default": default.TABLES,
    "headline": headline.TABLES,
    "models": models.TABLES,
    "groups": groups.TABLES,
    "outcomes": outcomes.TABLES,
    "shapes": shapes.TABLES,
    "grid": grid.TABLES,
    "scale": scale.TABLES,
    "quality": [
        *quality.TABLES,
        *sampling.TABLES,
        *coverage.TABLES,
        *language.TABLES,
        *survey.TABLES,
    ],
    "serving": serving.TABLES,
    "csv": csv_race.TABLES,
    "sparsity": sparsity.TABLES,
    "gpu": gpu.TABLES,
}
PACKAGES = (
    "oddsmith numpy scipy numba scikit-learn scikit-learn-intelex glum statsmodels firthmodels "
    "numpyro dask-glm skops"
)
# These pin OpenBLAS to kernels older than the processor's, which slows every library.
BLAS_OVERRIDES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}


def machine():
    import joblib
    import psutil

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    vectors = ", AVX-512" if any("avx512f" in line for line in lines) else ""
    installed = {d.name.replace("_", "-"): d.version for d in metadata.distributions()}
    versions = ", ".join(f"{p} {installed[p]}" for p in PACKAGES.split() if p in installed)
    return (
        f"{next(names, platform.machine())}{vectors}, {joblib.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}. "
        f"Python {platform.python_version()}, {versions}."
    )


def arguments():
    cases = {suite: [c for table in SUITES[suite] for c in table.cases] for suite in SUITES}
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{suite}: {' '.join(names)}" for suite, names in cases.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", default=["default"], help="suites or cases; 'all' leaves out gpu")
    add("--seed", type=int, default=0)
    add("--rows", type=float, default=1.0, help="multiplies the rows of the timed problems")
    add("--repeat", type=int, default=3, help="timed calls after the warm-up; the best counts")
    add("--cache", type=Path, help="JSON file for the peers' tolerances and latest figures")
    add("--only-oddsmith", action="store_true", help="run no peer; show their cached figures")
    add("--tracebacks", action="store_true", help="print the traceback of each failing cell")
    options = vars(parser.parse_args())
    names = set(options.pop("names"))
    if unknown := names.difference(["all"], cases, *cases.values()):
        parser.error(f"no suite or case is named {', '.join(sorted(unknown))}; see --help")
    return names, Run(**options)


def show(table, cases, run):
    def line(cells):
        padded = [*cells, *[""] * (len(table.header) - len(cells))]
        print("| " + " | ".join(cell.replace("|", "\\|") for cell in padded) + " |", flush=True)

    print(f"\n### {table.title}\n\n{table.note}\n")
    line(table.header)
    print("|---" * len(table.header) + "|")
    for name in cases:
        try:
            for cells in table.cases[name](run):
                line(cells)
        except Exception as error:
            line([name, run.failure(error)])


def main():
    if BLAS_OVERRIDES & os.environ.keys():
        clean = {key: value for key, value in os.environ.items() if key not in BLAS_OVERRIDES}
        os.execve(sys.executable, sys.orig_argv, clean)
    names, run = arguments()
    print(f"`{' '.join(['python -m benchmarks', *sys.argv[1:]])}`\n\n{machine()}")
    if run.only_oddsmith:
        print("\nThe peers' figures are from an earlier run.")
    for suite, tables in SUITES.items():
        for table in tables:
            groups = {suite} if suite == "gpu" else {suite, "all"}
            if cases := [case for case in table.cases if names & {case, *groups}]:
                show(table, cases, run)


if __name__ == "__main__":
    main()
