"""CSV and its relatives, as sheets of text cells."""

import codecs
import csv
import unicodedata
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import chardet
import duckdb
import pyarrow as pa

from oddsmith.errors import InputError, TooLargeError, notify
from oddsmith.sources.files import layout
from oddsmith.sources.files.table import check_width
from oddsmith.sources.stream import read_ahead

LONGEST_LINE = 2**23
ENCODING_SAMPLE_BYTES = 2**24
ENCODINGS = (  # Unicode, and the code pages in which Excel saves CSV
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "gb18030", "cp949", "big5", *(f"cp{page}" for page in range(1250, 1258))),
)
CELLS_PER_BATCH = 2**21
DELIMITERS = "\t;|,"  # a tie goes to the first: commas also turn up inside cells
END = "\0"  # a last row of ours, which goes missing if an open quote swallows the rest


class DelimitedSheet:
    """DuckDB splits the cells, in a UTF-8 copy of the rows that has one kind of line end.

    It is told the dialect, since its own sniffer takes titles for headers. The standard library
    splits the first lines to find both, and goes through the rest only to place a mistake.
    """

    def __init__(self, path: Path, scratch: Path) -> None:
        self.path, self._copy = path, scratch / "rows.csv"
        self._encoding = _encoding(path)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))

        head = list(self._head())
        self._delimiter = max(DELIMITERS, key=lambda delimiter: _regularity(head, delimiter))
        self.comma_separated = self._delimiter == ","
        records = list(self._records(head))
        check_width(path, max((len(cells) for _, _, cells in records), default=0))
        at = layout.find_header([cells for _, _, cells in records], path)
        _, self._lines_above, header = records[at]
        self.header = [unicodedata.normalize("NFC", name) for name in header]
        self.filled = {i for _, _, cells in records[at:] for i, cell in enumerate(cells) if cell}

        # A row may lack the header's empty last cells, or end in separators as most rows do.
        self._fewest = max(index for index, name in enumerate(header, 1) if name)
        widths = Counter(len(cells) for _, _, cells in records[at:][::-1] if any(cells))
        self._most = max(len(header), widths.most_common(1)[0][0])

    def batches(self) -> Generator[list[pa.Array]]:
        self._write_copy()
        last_cell = None
        with closing(read_ahead(self._split())) as batches:
            for batch in batches:
                last_cell = batch[0][-1].as_py()
                cells = layout.strip(batch.columns)
                filled = layout.filled_rows(cells)
                if filled.false_count:
                    cells = [column.filter(filled) for column in cells]
                named, beyond = cells[: len(self.header)], cells[len(self.header) :]
                if cells[self._fewest - 1].null_count or (
                    beyond and layout.filled_rows(beyond).true_count
                ):
                    raise self._malformed()
                yield named
        self._copy.unlink()
        if last_cell != END:
            raise self._malformed()

    def locate(self, row: int) -> str:
        with self._open() as stream:
            line, _ = next(islice(self._rows(stream), row, None), (0, None))
        return f"line {line}" if line else f"row {row + 1} below the header"

    def _split(self) -> Generator[pa.RecordBatch]:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "threads": 1,
            "temp_directory": str(self._copy.parent),
        }
        try:
            with duckdb.connect(config=settings) as connection:
                connection.execute("SET enable_progress_bar = false")  # it goes to standard output
                yield from connection.read_csv(
                    str(self._copy),
                    auto_detect=False,
                    header=False,
                    columns={f"c{index}": "VARCHAR" for index in range(self._most)},
                    sep=self._delimiter,
                    quotechar='"',
                    escapechar='"',
                    max_line_size=LONGEST_LINE,
                    # So that a cell which is absent is null, and one which is empty is not.
                    null_padding=True,
                    na_values="\n",
                    allow_quoted_nulls=False,
                    parallel=False,
                ).to_arrow_reader(max(CELLS_PER_BATCH // self._most, 2048))
        except (duckdb.InvalidInputException, OSError) as error:
            raise self._malformed(str(error).partition("\n")[0]) from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB's word for Ctrl-C
                raise KeyboardInterrupt from None
            raise

    def _write_copy(self) -> None:
        with self._open() as source, self._copy.open("w", encoding="utf-8", newline="") as copy:
            for _ in range(self._lines_above):
                source.readline()
            while text := source.read(2**20):
                copy.write(unicodedata.normalize("NFC", text + self._next_line(source)))
            copy.write(f"\n{END}\n")

    def _malformed(self, otherwise: str = "its quotes do not pair up") -> InputError:
        with self._open() as stream:
            for line, cells in self._rows(stream, strict=True):
                if self._fewest <= len(cells) <= self._most and not any(cells[len(self.header) :]):
                    continue
                advice = (
                    "Is the file cut short, or is that line a note?"
                    if len(cells) < self._fewest
                    else f"A cell that holds {self._delimiter!r} needs quotes around it."
                )
                count = "1 cell" if len(cells) == 1 else f"{len(cells):,} cells"
                return InputError(
                    f"{self.path}, line {line} has {count}, but the header on line "
                    f"{self._lines_above} has {len(self.header):,}. {advice}"
                )
        return InputError(f"{self.path} cannot be split into cells: {otherwise}.")

    def _rows(self, stream: TextIO, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        for first, _, cells in self._records(stream, strict):
            if first > self._lines_above and any(cells):
                yield first, cells

    def _records(
        self, lines: Iterable[str], strict: bool = False
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first line, last line and cells."""
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=strict)
        first = 1
        try:
            for cells in reader:
                yield first, reader.line_num, [cell.strip(layout.PADDING) for cell in cells]
                first = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f"{self.path}, line {first} opens a quote that does not close with its cell. "
                'Is the file cut short? A quote inside quotes is written twice: "a ""b"" c".'
            ) from None

    def _head(self) -> Iterator[str]:
        characters = 0
        with self._open() as stream:
            for count in range(layout.HEAD_ROWS):
                line = self._next_line(stream)
                if not line or (characters > 2**20 and count > 10):
                    return
                characters += len(line)
                yield line

    def _next_line(self, stream: TextIO) -> str:
        line = stream.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise TooLargeError(
                f"{self.path} has a line past the limit of {LONGEST_LINE >> 20} MB."
            )
        return line

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self._encoding) as stream:
                yield stream
        except UnicodeError:
            raise InputError(
                f"{self.path} is cut short, or not all in the encoding of its start. "
                "Save it as UTF-8."
            ) from None


def _encoding(path: Path) -> str:
    with path.open("rb") as stream:
        sample = stream.read(ENCODING_SAMPLE_BYTES)
    found = chardet.detect(sample, max_bytes=ENCODING_SAMPLE_BYTES, include_encodings=ENCODINGS)
    if found["encoding"] is None:
        raise InputError(f"{path} is not text. The formats are CSV, TSV, .parquet and .xlsx.")
    encoding = codecs.lookup(found["encoding"]).name
    if encoding in ("ascii", "utf-8"):
        return "utf-8-sig"
    if not encoding.startswith("utf"):
        notify(
            f"{path} is read as {encoding}. If its letters look wrong, save it as UTF-8 "
            'with a byte-order mark (in Excel, "CSV UTF-8").'
        )
    return encoding


def _regularity(lines: list[str], delimiter: str) -> float:
    """The share of rows that `delimiter` cuts into the usual number of cells, if several."""
    try:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if "".join(row).strip())
    except csv.Error:
        return -1
    several = max((count for width, count in widths.items() if width > 1), default=0)
    if several <= widths[1] / 2:
        return 0 if delimiter == "," else -1
    return several / widths.total()
