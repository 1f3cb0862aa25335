"""Output files are whole, and safe to open in a spreadsheet."""

import csv
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oddsmith.atomic import atomic_write
from oddsmith.errors import InputError
from oddsmith.sources.files import write_table

BATCH = pa.table({"label": ["Zoë", None], "p": [1 / 3, -2.5]})


def test_csv_has_one_header_and_exact_numbers(capsys):
    write_table([BATCH, BATCH], None)
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert rows == [["label", "p"], *[["Zoë", repr(1 / 3)], ["", "-2.5"]] * 2]


def test_parquet(tmp_path):
    write_table([BATCH, BATCH], tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet") == pa.concat_tables([BATCH, BATCH])


def test_text_cannot_be_a_formula(capsys):
    formulas, harmless = ["=1+1", "@x", "+a", "-1+2", " =1", "\tx"], ["-1", "-2.5e3", "+1", "a=b"]
    cells = pa.array(formulas + harmless)
    write_table([pa.table({"=a": cells, "b": cells.dictionary_encode()})], None)
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=a", "b"]
    assert rows == [[cell] * 2 for cell in ["'" + cell for cell in formulas] + harmless]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_interruption_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def batches():
        yield BATCH
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(batches(), tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


def test_permissions_are_the_usual_or_the_old_ones(tmp_path):
    usual, path = tmp_path / "usual", tmp_path / "model"
    usual.touch()
    with atomic_write(path) as stream:
        stream.write(b"one")
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    private = path.stat().st_mode
    with atomic_write(path) as stream:
        stream.write(b"two")
    assert (path.read_bytes(), path.stat().st_mode) == (b"two", private)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent/out.csv", "there is no folder"), (".", "it is a folder"), ("out.xlsx", "use .csv")],
)
def test_bad_destinations(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_table([BATCH], tmp_path / name)
