"""The manual's code runs, and what it names exists."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.filterwarnings("ignore::oddsmith.Notice")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_the_code_runs(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), vars(module))
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("oddsmith ") and page.stem == "tutorial":
            subprocess.run([sys.executable, "-m", *shlex.split(line)], check=True)
    assert "od" in vars(module) or "open_table" in vars(module)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_names_lead_somewhere(page):
    text, rooms = (
        page.read_text("utf-8"),
        "|".join(p.name for p in (ROOT / "src/oddsmith").iterdir()),
    )
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    for name in re.findall(rf"`((?:{rooms})\.\w+\.[\w.]+)`", text):
        assert pkgutil.resolve_name(f"oddsmith.{name}")


def test_ci_runs_the_readmes_test_command():
    (command,) = (code for code in blocks(PAGES[0], "sh") if "pytest" in code)
    assert command.strip() in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "posterior.density",
        "estimators.classifiers",
        "estimators.discriminants",
        "estimators.glm",
        "estimators.ordinal",
        "estimators.conditional",
        "priors.lasso",
    ],
)
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"oddsmith.{name}"))
    assert attempted
    assert not failed
