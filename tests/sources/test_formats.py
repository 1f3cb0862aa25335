"""Every format gives the same table, and one that is not read is named."""

import io
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from oddsmith.errors import InputError
from oddsmith.sources.files import column_names, open_table

TABLE = pd.DataFrame({"town": ["Bern", "Åre", "Bern"], "size": [1.5, 2.25, -4.0]})


def load(path):
    with open_table(path) as opened:
        return opened.read().to_pydict()


def as_csv(path):
    TABLE.to_csv(path, index=False)


def as_zstandard(path):
    with pa.output_stream(path) as stream:
        stream.write(TABLE.to_csv(index=False).encode())


def as_json_lines(path):
    TABLE.to_json(path, orient="records", lines=True)


WRITERS = {
    **dict.fromkeys(["csv.gz", "csv.bz2", "csv.xz", "zip"], as_csv),
    "csv.zst": as_zstandard,
    "feather": TABLE.to_feather,
    "arrow": TABLE.to_feather,
    "parquet": TABLE.set_axis([7, 3, 5]).to_parquet,
    "jsonl": as_json_lines,
    "ndjson.gz": as_json_lines,
    "dta": lambda path: TABLE.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "xpt": lambda path: pyreadstat.write_xport(TABLE, path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_whole_and_cut_short(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"t.{suffix}")
    assert load(path) == TABLE.to_dict("list")
    assert column_names(path) == list(TABLE)
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match="cut short"):
        load(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,x\n")))
    assert load("-") == {"a": [1], "b": ["x"]}


def test_value_labels_make_a_factor_in_the_order_of_their_codes(tmp_path):
    labels = {"dose": {1: "low", 2: "high"}, "age": {99: "refused"}}
    table = pd.DataFrame({"dose": [2, 1, np.nan], "age": [30, 99, 41]})
    pyreadstat.write_sav(table, tmp_path / "t.sav", variable_value_labels=labels)
    assert load(tmp_path / "t.sav") == {"dose": ["high", "low", None], "age": [30, 99, 41]}
    with open_table(tmp_path / "t.sav") as opened:
        assert opened.read()["dose"].chunk(0).dictionary.to_pylist() == ["low", "high"]


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet", "**/*.parquet"])
def test_partitions_are_columns(pattern, tmp_path):
    table = TABLE.assign(town=["a/b", "Åre", None], year=[2023, 2024, 2024])
    table.to_parquet(folder := tmp_path / "run=1", partition_cols=["year", "town"])
    (folder / "_SUCCESS").touch()
    assert (
        pd.DataFrame(load(folder / pattern))
        .sort_values("size", ignore_index=True)
        .equals(table[["size", "year", "town"]].sort_values("size", ignore_index=True))
    )
    with open_table(folder / pattern, columns=["year"]) as opened:
        assert opened.read()["year"].to_pylist() == [2023, 2024, 2024]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.json", TABLE.to_json(orient="records").encode(), "is JSON"),
        ("t.csv", TABLE.to_parquet(), "is Parquet"),
        ("t.xls", b"\xd0\xcf\x11\xe0" + bytes(99), "old Excel workbook"),
        ("t.xls", TABLE.to_html().encode(), "XML or HTML"),
        ("t.pkl", pickle.dumps(TABLE), "is a pickle"),
        ("t.rds", b"\x1f\x8b", "R's own format"),
        ("t.db", b"SQLite format 3\0", "SQLite database"),
        ("t.txt", TABLE.to_string(index=False).encode(), "separated by spaces"),
    ],
    ids=range(8),
)
def test_a_format_that_is_not_read_is_named(name, content, words, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=words):
        load(tmp_path / name)


def test_an_archive_or_a_folder_that_is_not_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in "ab":
            archive.writestr(f"{name}.csv", "x\n1\n")
    with pytest.raises(InputError, match="holds 2 files"):
        load(tmp_path / "t.zip")
    with pytest.raises(InputError, match="no folder of Parquet"):
        load(tmp_path)
