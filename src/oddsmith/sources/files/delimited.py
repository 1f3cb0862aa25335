"""CSV and its relatives, as sheets of text cells."""

import codecs
import csv
import io
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from oddsmith.errors import InputError, TooLargeError, notify
from oddsmith.sources.files import formats
from oddsmith.sources.files.layout import HEAD_ROWS, Options, Sheet
from oddsmith.sources.files.table import check_width
from oddsmith.sources.raw import MISSING_TEXT, tidy
from oddsmith.sources.threads import claim_threads

LONGEST_LINE = 2**23
ENCODING_SAMPLE_BYTES = 2**24
ENCODINGS = (  # Unicode, and the code pages in which Excel saves CSV
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "gb18030", "cp949", "big5", *(f"cp{page}" for page in range(1250, 1258))),
)
BLOCK_BYTES = 2**24
CELLS_PER_BATCH = 2**21
DELIMITERS = "\t;|,"  # a tie goes to the first: commas also turn up inside cells


class DelimitedSheet(Sheet):
    """Arrow splits the lines for as long as each is one regular row. The standard library splits
    the first few, to find the dialect and the header, and all after any line that is not."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self._encoding = path, options.encoding or _encoding(path)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        head, size = list[str](), 0
        for line in islice(self._lines(), HEAD_ROWS):
            head.append(line)
            if (size := size + len(line)) > 2**20 and len(head) > 10:
                break
        self._delimiter = options.separator or max(DELIMITERS, key=lambda d: _regularity(head, d))
        self.comma_separated = self._delimiter == ","
        records = list(self._records(head))
        rows = [list(map(tidy, cells)) for _, _, cells in records]
        check_width(path, width := max(map(len, rows), default=0))
        formats.refuse_other_text(path, rows, aligned=width == 1 and not options.separator)
        above = self.lay_out(rows, options.header)
        self._lines_above = records[above - 1][1] if above else 0

        # A row may lack the last cells if they are no column, or end in separators as most rows do.
        self._fewest = max(i for _, i in self.columns if self.header[i] or not above) + 1
        widths = Counter(len(cells) for cells in rows[max(above - 1, 0) :][::-1] if any(cells))
        self._usual = widths.most_common(1)[0][0]

    def batches(self, wanted: Sequence[int], numeric: Collection[int]) -> Iterator[pa.Table]:
        done, skip, end = 0, self._lines_above, b""
        for block in self._blocks():
            table = self._split(block, skip, wanted, numeric)
            if table is None and numeric:
                table = self._split(block, skip, wanted, ())
            if table is None:
                yield from self._split_slowly(done, wanted)
                return
            yield table
            done, skip, end = done + len(table), 0, (end + block[-(2**16) :])[-(2**16) :]
        last = self._records(end.decode(errors="replace").splitlines()[1:])
        self.refuse_totals([list(map(tidy, cells)) for _, _, cells in last])

    def _blocks(self) -> Iterator[bytes]:
        """Whole lines, in UTF-8."""
        with self._open() as stream:
            size = BLOCK_BYTES
            if codecs.lookup(self._encoding).name.startswith("utf-8"):
                while block := stream.buffer.read(size) + stream.buffer.readline(LONGEST_LINE):
                    yield block
            else:
                while text := stream.read(size) + stream.readline(LONGEST_LINE):
                    yield text.encode()

    def _split(
        self, block: bytes, skip: int, wanted: Sequence[int], numeric: Collection[int]
    ) -> pa.Table | None:
        """`None` if Arrow refuses these lines, or might take them wrongly."""
        quoted, beyond = b'"' in block, list(map(str, range(len(self.header), self._usual)))
        if self._usual < max(2, len(self.header)) or self._delimiter == " ":
            return None
        if len(block) >= BLOCK_BYTES + LONGEST_LINE or (quoted and b' "' in block):
            return None
        types = {str(i): pa.float64() if i in numeric else pa.string() for i in wanted or [0]}
        types |= dict.fromkeys(beyond, pa.null())
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(
                    column_names=list(map(str, range(self._usual))),
                    skip_rows=skip,
                    block_size=2**20,
                    use_threads=claim_threads() > 1,
                ),
                arrow_csv.ParseOptions(delimiter=self._delimiter),
                arrow_csv.ConvertOptions(
                    column_types=types, include_columns=list(types), null_values=MISSING_TEXT
                ),
            )
        except pa.ArrowInvalid:
            return None
        if quoted:  # an open quote would have swallowed lines, or the end of the last
            lines = block.rstrip()
            if lines.count(b"\n") + 1 - skip != len(table) or lines.count(b'"') % 2:
                return None
        return table.drop_columns(beyond)

    def _split_slowly(self, done: int, wanted: Sequence[int]) -> Iterator[pa.Table]:
        rows, last = islice(self._rows(), done, None), deque[list[str]](maxlen=HEAD_ROWS)
        while some := [
            cells for _, cells in islice(rows, max(CELLS_PER_BATCH // self._usual, 2048))
        ]:
            last.extend(some)
            yield pa.table({str(i): [cells[i] for cells in some] for i in wanted or [0]})
        self.refuse_totals([list(map(tidy, cells)) for cells in last])

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        return ((f"line {line}", list(map(tidy, cells))) for line, cells in self._rows())

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """A blank line is a row only where one empty cell makes a row."""
        width = len(self.header)
        for line, _, cells in self._records(self._lines(), strict=True):
            if line <= self._lines_above:
                continue
            if not self._fewest <= len(cells) <= width:
                if not any(map(tidy, cells)):
                    if len(cells) < min(2, width) and width > 1:
                        continue
                elif len(cells) < width or any(map(tidy, cells[width:])):
                    raise self._ragged(line, len(cells))
            yield line, cells + [""] * (width - len(cells))

    def _ragged(self, line: int, count: int) -> InputError:
        advice = (
            "Is the file cut short, or is that line a note?"
            if count < self._fewest
            else f"A cell that holds {self._delimiter!r} needs quotes around it."
        )
        other = f"the header on line {self._lines_above}" if self._lines_above else "the table"
        return InputError(
            f"{self.path}, line {line} has {count:,} cell{'s' * (count != 1)}, but {other} has "
            f"{len(self.header):,}. {advice}"
        )

    def _records(
        self, lines: Iterable[str], strict: bool = False
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first line, last line and cells."""
        if self._delimiter == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=strict)
        first = 1
        try:
            for cells in reader:
                yield first, reader.line_num, cells
                first = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f"{self.path}, line {first} opens a quote that does not close with its cell. "
                'Is the file cut short? A quote inside quotes is written twice: "a ""b"" c".'
            ) from None

    def _lines(self) -> Iterator[str]:
        with self._open() as stream:
            while line := stream.readline(LONGEST_LINE):
                if len(line) == LONGEST_LINE:
                    limit = LONGEST_LINE >> 20
                    raise TooLargeError(f"{self.path} has a line past the limit of {limit} MB.")
                yield line

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with formats.unpacked(self.path) as stream:
                yield io.TextIOWrapper(stream, self._encoding)
        except UnicodeError:
            raise InputError(
                f"{self.path} is cut short, or not all in {self._encoding.removesuffix('-sig')}. "
                "Save it as UTF-8, or name its encoding with --encoding."
            ) from None


def _encoding(path: Path) -> str:
    import chardet

    with formats.unpacked(path) as stream:
        sample = stream.read(ENCODING_SAMPLE_BYTES)
    formats.refuse_other_formats(path, sample)
    found = chardet.detect(sample, max_bytes=ENCODING_SAMPLE_BYTES, include_encodings=ENCODINGS)
    if found["encoding"] is None and b"\0" in sample:
        raise InputError(f"{path} is not text. {formats.KNOWN}")
    encoding = codecs.lookup(found["encoding"] or "utf-8").name
    if encoding in ("ascii", "utf-8"):
        return "utf-8-sig"
    if not encoding.startswith("utf"):
        notify(f"{path} is read as {encoding}. If its letters look wrong, give --encoding.")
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
