"""A table of results that reads well in a terminal and in a notebook, and converts to data."""

import html
import itertools
import json
import math
import os
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
from rich.cells import cell_len

WIDTH = 80
LONG = 60
"""A table with more rows than this shows only the first few of each section."""


@dataclass(repr=False)
class Table:
    """Named columns, with a title, a head of facts and some notes.

    ``table["estimate"]`` is a column. Printing shortens a long table; the conversions never do.
    """

    title: str
    columns: dict[str, Any]
    head: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sections: Sequence[Any] | None = None  # for each row, such as its term
    folded: Any = False  # the rows that are never printed
    unprinted: Sequence[str] = ()  # the columns that are never printed
    repeated: int | None = None  # a wide table prints in parts, each with so many first columns

    def __getitem__(self, name: str) -> Any:
        return np.asarray(self.columns[name])

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def only(self, rows: Any) -> "Table":
        columns = {name: self[name][rows] for name in self.columns}
        return Table(self.title, columns, repeated=self.repeated)

    def to_frame(self, backend: Any = "pandas") -> Any:
        """As a dataframe of "pandas", "polars" or "pyarrow"."""
        return nw.from_dict(
            {name: self[name] for name in self.columns}, backend=backend
        ).to_native()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, with `None` for any number that is not finite."""
        cells = zip(*(self[name].tolist() for name in self.columns), strict=True)
        rows = [dict(zip(self.columns, map(_plain, row), strict=True)) for row in cells]
        head = {name: _plain(value) for name, value in self.head.items()}
        return {"title": self.title, "head": head, "rows": rows, "notes": self.notes}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False)

    def to_csv(self, path: str | os.PathLike[str] | None) -> None:
        """Write the rows, or with `None` print them. Text that a spreadsheet would run gets an
        apostrophe before it."""
        import pyarrow as pa

        from oddsmith.sources.files import write_table

        columns = {name: pa.array(self[name], from_pandas=True) for name in self.columns}
        write_table([pa.table(columns)], path)

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write a workbook, with the rows on one sheet and the head and notes on another.

        It needs the `export` extra.
        """
        from oddsmith.sources.files.spreadsheet import write_workbook

        rows = zip(*(self[name].tolist() for name in self.columns), strict=True)
        facts = [(name, _plain(value)) for name, value in self.head.items()]
        about = [(self.title,), *facts, *((note,) for note in self.notes)]
        write_workbook(path, {"Table": itertools.chain([list(self.columns)], rows), "About": about})

    @property
    def _printed(self) -> dict[str, Any]:
        return {name: cells for name, cells in self.columns.items() if name not in self.unprinted}

    def _shown(self) -> tuple[list[list[str]], list[str]]:
        """The header and rows to print, and the notes."""
        rows, notes = np.flatnonzero(~np.resize(self.folded, len(self))).tolist(), list(self.notes)
        if self.sections is None:
            rows = rows[:LONG]
        elif len(rows) > LONG:
            seen: Counter[Any] = Counter()
            sections = self.sections
            most = max(6, LONG // len(set(sections)) // 2)
            unfolded, rows = rows, []
            for row in unfolded:
                seen[sections[row]] += 1
                if seen[sections[row]] <= most and len(rows) < 3 * LONG:
                    rows.append(row)
        if self.unprinted:
            notes.insert(
                0, f"to_frame(), to_json() and --json also have {', '.join(self.unprinted)}."
            )
        if hidden := len(self) - len(rows):
            notes.insert(
                0, f"{hidden:,} more rows are not shown. to_frame(), to_json() and --json give all."
            )
        columns = [
            [name, *(written(v, name) for v in self[name][rows].tolist())] for name in self._printed
        ]
        return [list(row) for row in zip(*columns, strict=True)], notes

    def _is_text(self) -> list[bool]:
        return [len(self) == 0 or isinstance(column[0], str) for column in self._printed.values()]

    def _parts(self, cells: list[list[str]]) -> list[list[int]]:
        """The columns that are printed together."""
        widths = [2 + max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        keys = list(range(len(widths) if self.repeated is None else self.repeated))
        parts = [list(keys)]
        for j in range(len(keys), len(widths)):
            if parts[-1] != keys and sum(widths[k] for k in (*parts[-1], j)) > WIDTH + 2:
                parts.append(list(keys))
            parts[-1].append(j)
        return parts

    def __repr__(self) -> str:
        cells, notes = self._shown()
        lines, indent = [_safe(self.title)], max(map(len, self.head), default=0) + 2
        for name, value in self.head.items():
            text = f"{name + ':':{indent}}{written(value, digits=7)}"
            lines += textwrap.wrap(text, WIDTH, subsequent_indent=" " * indent)
        is_text = self._is_text()
        for part in self._parts(cells):
            own = [[row[j] for j in part] for row in cells]
            lines += ["", *_aligned(own, [is_text[j] for j in part])]
        lines += [""] * bool(notes) + [
            line for note in notes for line in textwrap.wrap(_safe(note), WIDTH)
        ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        (header, *rows), notes = self._shown()

        def row_of(cells: list[str], tag: str) -> str:
            aligned = zip(
                cells, ("left" if text else "right" for text in self._is_text()), strict=True
            )
            parts = (f"<{tag} style=text-align:{to}>{html.escape(c)}</{tag}>" for c, to in aligned)
            return f"<tr>{''.join(parts)}</tr>"

        head = "".join(
            f"<tr><th style=text-align:left>{html.escape(name)}</th>"
            f"<td style=text-align:left>{html.escape(written(value, digits=7))}</td></tr>"
            for name, value in self.head.items()
        )
        return (
            f"<div class=oddsmith><p><b>{html.escape(self.title)}</b></p>"
            f"<table class=head>{head}</table>"
            f"<table class=body><thead>{row_of(header, 'th')}</thead>"
            f"<tbody>{''.join(row_of(row, 'td') for row in rows)}</tbody></table>"
            f"{''.join(f'<p>{html.escape(note)}</p>' for note in notes)}</div>"
        )


def _aligned(cells: list[list[str]], left: list[bool]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    longest = max(range(len(widths)), key=lambda j: widths[j] * left[j])
    spare = WIDTH - sum(widths) - 2 * (len(widths) - 1)
    widths[longest] = min(widths[longest], max(12, widths[longest] + spare))
    lines = []
    for number, row in enumerate(cells):
        if cell_len(row[longest]) > widths[longest]:  # a long name takes a line of its own
            lines.append("  ".join(map(str.ljust, row[: longest + 1], widths)))
            row[: longest + 1] = [""] * (longest + 1)
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (c + p if text else p + c for c, p, text in zip(row, pads, left, strict=True))
        lines.append("  ".join(padded).rstrip())
        if number == 0:
            lines.append("-" * (sum(widths) + 2 * (len(widths) - 1)))
    return lines


def written(value: Any, column: str = "", digits: int = 4) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float):
        return _safe(str(value))
    if column.startswith("P("):
        return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"
    if column == "p-value":
        return "<1e-16" if value < 1e-16 else f"{value:.2g}"
    if column in ("AIC", "BIC", "log evidence", "log-likelihood") or 10**digits <= abs(value) < 1e9:
        return (
            f"{value:,.{2 if column in ('AIC', 'BIC', 'log evidence', 'log-likelihood') else 0}f}"
        )
    if column == "R-hat":
        return f"{value:.3f}"
    if (column.endswith("ratio") or column in ("lower", "upper")) and 0 < abs(value - 1) < 0.01:
        digits = min(15, 3 - math.floor(math.log10(abs(value - 1))))  # a ratio's news is past its 1
    return f"{value + 0.0:.{digits}g}"


def _safe(text: str) -> str:
    """Users' text cannot move a terminal's cursor."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
