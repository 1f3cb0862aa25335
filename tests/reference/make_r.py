"""Rewrite r.json: `python -m reference.make_r`, in tests/. Needs R and make_r.R's packages."""

import json
import subprocess
import tempfile
from pathlib import Path

from . import HERE, TABLES, table


def main():
    with tempfile.TemporaryDirectory() as folder:
        for package, name in TABLES:
            # Hexadecimal floats reach R without rounding.
            table({"package": package, "table": name}).to_csv(
                Path(folder, f"{package}.{name}.csv"), index=False, float_format=float.hex
            )
        subprocess.run(["Rscript", HERE / "make_r.R"], cwd=folder, check=True)
        answers = json.loads(Path(folder, "r.json").read_text(encoding="utf-8"))
    # One line a case keeps the file small and its diffs readable.
    text = json.dumps(answers, separators=(",", ":")).replace('{"package"', '\n{"package"')
    (HERE / "r.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
