"""Write a table as a workbook, in which text stays text."""

import io
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

from oddsmith.atomic import atomic_write
from oddsmith.errors import InputError, import_extra


def write_workbook(
    path: str | os.PathLike[str], sheets: dict[str, Iterable[Sequence[Any]]]
) -> None:
    """Each sheet's first row is its header. `None`, and a number that is not finite, are blank."""
    held = io.BytesIO()
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    with import_extra("xlsxwriter", "export").Workbook(held, options) as book:
        bold = book.add_format({"bold": True})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    if (
                        cell is None
                        or cell == ""
                        or (type(cell) is float and not math.isfinite(cell))
                    ):
                        continue
                    # `write` takes text in braces for a formula, whatever the options say.
                    write = sheet.write_string if isinstance(cell, str) else sheet.write
                    if write(i, j, cell, None if i else bold):
                        raise InputError(
                            f"A worksheet cannot hold row {i + 1:,}, column {j + 1:,}. Write CSV."
                        )
            sheet.freeze_panes(1, 0)
            sheet.autofit(400)
    with atomic_write(path) as stream:
        stream.write(held.getbuffer())
