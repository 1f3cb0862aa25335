"""Tables as people save them."""

import re
import tempfile
import zipfile
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from oddsmith.errors import InputError, Notice, TooLargeError
from oddsmith.sources.files import delimited, open_table, spool, table, workbook

pytestmark = pytest.mark.filterwarnings("error::oddsmith.errors.Notice")

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
CLEAN = {"name": ["Ann", "Bo"], "size": [1.5, 2.25], "count": [3, 4]}


def load(path, **options):
    with open_table(path, **options) as opened:
        return opened.read().to_pydict()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, **options)

    return read


@pytest.fixture
def column(read):
    """Read cells as the second column of a file with semicolons."""

    def column(*cells, **options):
        rows = "".join(f"{number};{cell}\n" for number, cell in enumerate(cells))
        return read("id;x\n" + rows, **options)["x"]

    return column


def refusal(words, error=InputError):
    return pytest.raises(error, match=re.escape(words))


def test_penguins():
    with open_table(PENGUINS) as opened:
        penguins = opened.read()
    assert (opened.n_rows, opened.names[:2]) == (344, ["species", "island"])
    assert penguins.schema.types[1:5] == [pa.string(), pa.float64(), pa.float64(), pa.int64()]
    assert penguins["sex"].null_count == 11
    assert sum(penguins["body_mass_g"].drop_null().to_pylist()) == 1_437_000


@pytest.mark.parametrize(
    "content",
    [
        "name,size,count\r\nAnn,1.5,3\nBo,2.25,4\r",
        "name;size;count\nAnn;1,5;3\nBo;2,25;4",
        "name\tsize\tcount\nAnn\t1.5\t3\nBo\t2.25\t4\n",
        "sep=|\nname|size|count\nAnn|1.5|3\nBo|2.25|4\n",
        "\ufeffname,size,count\nAnn,1.5,3\nBo,2.25,4\n",
        "name,size,count\nAnn,1.5,3\nBo,2.25,4\n".encode("utf-16"),
        "My report\n\nname,size,count\nAnn,1.5,3\nBo,2.25,4\n",
        "My report,,\n,,\nname,size,count\nAnn,1.5,3\nBo,2.25,4\n",
        "Rows:,2\nBy:,me\nname,size,count\nAnn,1.5,3\nBo,2.25,4\n",
        "who,what,\nname,size,count\nAnn,1.5,3\nBo,2.25,4\n",
        "name,size,count\n\nAnn,1.5,3\n  \nBo,2.25,4\n\n",
        ",name,size,count,,\n,Ann,1.5,3,,\n,Bo,2.25,4,,\n",
        "name,size,count\nAnn,1.5,3,\nBo,2.25,4,\n",
        "name,size,count,\nAnn,1.5,3\nBo,2.25,4\n",
        ' name , size,count \n Ann\u00a0, "1.5", 3\n"Bo",2.25 ,4\n',
    ],
)
def test_layouts_give_the_clean_table(read, content):
    assert read(content) == CLEAN


def test_unnamed_columns_get_names(read):
    assert read('"","a",,b\n1,x,2,3\n') == {"row": [1], "a": ["x"], "column 3": [2], "b": [3]}


def test_numbers_can_be_names(read):
    assert read(",0,1\n0,5,6\n1,7,8\n") == {"row": [0, 1], "0": [5, 7], "1": [6, 8]}


def test_one_column(read):
    assert read("x\n1\n\nNA\n3\n") == {"x": [1, None, None, 3]}


@pytest.mark.parametrize("ragged", ["", "  \n"], ids=["regular", "ragged"])
def test_a_row_of_empty_cells_is_a_row(read, ragged):
    assert read(f"a,b\n1,2.5\n,\n{ragged}3,4\n,\n") == {
        "a": [1, None, 3, None],
        "b": [2.5, None, 4, None],
    }


@pytest.mark.parametrize(
    "content",
    [
        "39, red, no\n50, red, no\n38, red, no\n",
        "p,x\np,y\np,x\ne,x\n" * 3,
        "5.1,3.5,0\n4.9,3,1\n4,3,1\n",
    ],
)
def test_a_missing_header_is_named(read, content):
    with refusal("--no-header"):
        read(content)
    assert len(read(content, header=False)["column 1"]) == content.count("\n")
    assert len(next(iter(read(content, header=True).values()))) == content.count("\n") - 1


def test_years_and_wavelengths_are_names(read):
    assert list(read("place,1990,1991,1995\na,1,2,3\nb,4,5,6\n"))[1:] == ["1990", "1991", "1995"]
    assert list(read("smoker,y\n" + "smoker,p\nnon,n\n" * 9)) == ["smoker", "y"]
    assert list(read("400,402,404\n1,2,3\n")) == ["400", "402", "404"]


def test_a_separator_and_an_encoding_can_be_given(read):
    aligned = "name  size count\nAnn   1.5      3\nBo    2.25     4  \n"
    with refusal("separated by spaces"):
        read(aligned)
    assert read(aligned, separator="space") == CLEAN
    assert read("name^size^count\nAnn^1.5^3\nBo^2.25^4\n", separator="^") == CLEAN
    assert read("a,b\né,1\n".encode("mac-roman"), encoding="mac-roman")["a"] == ["é"]
    for options, words in [
        ({"separator": ";;"}, "one plain character"),
        ({"encoding": "rot13"}, "no encoding 'rot13'"),
        ({"encoding": "ascii"}, "not all in ascii"),
        ({"sheet": 1}, "--sheet has no effect"),
    ]:
        with refusal(words):
            read("a,b\né,1\n", **options)


@pytest.mark.parametrize("late", ['"1,234.5",x', '1234.5,"two\nlines"', '1234.5, "x"', "1234.5,x,"])
def test_an_irregular_row_far_down_loses_nothing(read, monkeypatch, late):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
    rows = [f"{number}.25,y" for number in range(900)]
    found = read("\n".join(["a,b", *rows, late, *rows]))
    assert found["a"] == [*(numbers := [number + 0.25 for number in range(900)]), 1234.5, *numbers]
    assert found["b"][900] in ("x", "two\nlines")


def test_windows_encoding_is_read_with_a_notice(read):
    cities = ["Москва столица", "Нижний Новгород", "Санкт-Петербург"]
    with pytest.warns(Notice, match="cp1251"):
        assert read("\n".join(["город", *cities]).encode("cp1251")) == {"город": cities}


@pytest.mark.parametrize("words", [["ok😀", "no"], ["€a", "£b"], ["𠮷野家", "龘靐"]])
def test_utf8_with_unusual_letters_is_not_taken_for_a_code_page(read, words):
    lines = [f"{row / 7:.4f},{words[row % 2]}" for row in range(200)]
    assert read("\n".join(["x,word", *lines]))["word"] == words * 100


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_encoding_sample_ends_between_characters(read, monkeypatch, encoding):
    monkeypatch.setattr(delimited, "ENCODING_SAMPLE_BYTES", 256)
    assert read(("a\n" + "東京都\n" * 99).encode(encoding)) == {"a": ["東京都"] * 99}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "+2", "−3", "NA", "", "None", "-"], [1, 2, -3, None, None, None, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1e3", "-.5", "2.", "-Inf"], [1000.0, -0.5, 2.0, float("-inf")]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234.0, 1234567.0]),
        (["1.234,5", "1.234"], [1234.5, 1234.0]),
        (["1\u00a0234,5", "1,234"], [1234.5, 1.234]),
        (["1'234.5", "1.234"], [1234.5, 1.234]),
        (["$1,234.50", "-$2", "$ -3", "($4.00)", "5"], [1234.5, -2.0, -3.0, -4.0, 5.0]),
        (["1.234,5 €", "7€", "NA"], [1234.5, 7.0, None]),
        (["12.5%", "-50 %", "0"], [0.125, -0.5, 0.0]),
        (["0", "1", "2", "3+"] * 2, ["0", "1", "2", "3+"] * 2),
        (["TRUE", "fAlse", "n/a"], [True, False, None]),
        (["007", "12", "NA"], ["007", "12", None]),
        (["12345678901234567890"], ["12345678901234567890"]),
        (["None", "mild", "NA", "-", ""], ["None", "mild", None, "-", None]),
        (["None", "None"], ["None", "None"]),
        (["NA", ""], [None, None]),
    ],
)
def test_cells(column, cells, values):
    assert [(type(v), v) for v in column(*cells)] == [(type(v), v) for v in values]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24"),
        *("31 January 2024", "Jan 31, 2024", "31JAN2024", "1/31/2024 12:00 AM"),
        *("2024-01-31T02:00:00+02:00", "30/01/2024 23:00:00.0 -0100", "2024-01-31 00:00:00 UTC"),
    ],
)
def test_dates(column, cell):
    assert column(cell, "NA") == [datetime(2024, 1, 31), None]


def test_what_the_file_settles(read):
    assert read("a,b\n1.234,x\n")["a"] == [1.234]
    assert read("a;b\n1.234;2,5\n", columns=["a"]) == {"a": [1234]}
    assert read("a,b\n01/02/2024,13/02/2024\n")["a"] == [datetime(2024, 2, 1)]


def test_options_settle_the_rest(column):
    assert column("1.234", decimal=".") == [1.234]
    assert column("1.234", decimal=",") == [1234]
    assert column("01/02/2024", dates="day-first") == [datetime(2024, 2, 1)]
    assert column("01/02/2024", dates="month-first") == [datetime(2024, 1, 2)]
    with refusal("'1.5' in column 'x' does not fit --decimal ','"):
        column("1.5", decimal=",")
    with refusal("Did you mean 'day-first'?"):
        column("1", dates="dayfirst")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5", "1.234"], "line 3: '1.234' in column 'x' is ambiguous"),
        (["01/02/2024"], "--dates 'day-first' or --dates 'month-first'"),
        (["1.5", "2,5"], "'1.5' in column 'x' is written in another way than '2,5'"),
        (["13/01/2024", "01/13/2024"], "written in another way"),
        (["2024-01-31", "2024-02-31"], "line 3: '2024-02-31' in column 'x' is not a date that"),
        (["1", "2", "about 3"], "line 4: 'about 3' in column 'x' is not a number"),
        (["1", "#DIV/0!", "3"], "--categorical"),
        (["5%", "7"], "in another unit"),
        (["$5", "£7"], "in another unit"),
        (["true", "false", "maybe"], "'maybe' in column 'x' is not true or false"),
    ],
)
def test_doubtful_cells_are_named(column, cells, message):
    with refusal(message):
        column(*cells)


def test_text_that_might_be_otherwise_gets_a_notice(column):
    with pytest.warns(Notice, match="'5 kg' in column 'x' is not a number"):
        assert column("5 kg", "7 kg") == ["5 kg", "7 kg"]
    with pytest.warns(Notice, match="'NA' is read as one of them"):
        assert column("EU", "NA", "") == ["EU", "NA", None]


def test_levels_and_codes_among_numbers_are_no_strays(column):
    for cells in (["4", "6", "8"] * 9 + ["rotary"], [*map(str, range(99)), "36A", "37B"]):
        with pytest.warns(Notice, match="so the column is text"):
            assert column(*cells) == cells


def test_given_kinds(column):
    assert column("1", "two", "3.0", kinds={"x": "text", "gone": "time"}) == ["1", "two", "3.0"]
    assert column("007", "None", kinds={"x": "number"}) == [7, None]
    assert column("1", "0", "TRUE", kinds={"x": "boolean"}) == [True, False, True]
    assert column("", kinds={"x": "time"}) == [None]
    with refusal("'2' in column 'x' is not true or false"):
        column("2", kinds={"x": "boolean"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv is empty"),
        ("\n ,\n", "data.csv is empty"),
        ("a,b\n", "data.csv has column names but no rows"),
        (bytes(range(256)) * 8, "data.csv is not text"),
        ("a,b,c\n1,2,3\n\n4,5", "line 4 has 2 cells, but the header on line 1 has 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("a,b\n1,2,5\n3,4,5\n", "line 2 has 3 cells"),
        ("x\n1,5\n2,5\n", "line 2 has 2 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3 opens a quote"),
        ('a,b\nx,1\n"y,2\nz,3\n', "line 3 opens a quote"),
        ('Title\n\na,b\n"x\ny",1\n\nz,2\nw,oops\n', "line 8: 'oops'"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4: the last row starts with 'Total'"),
        ("a,a,b\n1,2,3\n", "2 columns named 'a'"),
    ],
)
def test_broken_files_are_named(read, content, message):
    with refusal(message):
        read(content)


def test_other_columns_cannot_get_in_the_way(tmp_path):
    path = tmp_path / "a [1].csv"
    path.write_text("a;a;bad;good\n1;2;01/02/2024;5\n")
    with open_table(path, columns=["good", "absent"]) as opened:
        assert opened.names == ["a", "a", "bad", "good"]
        assert opened.read().to_pydict() == {"good": [5]}
        assert opened.read([]).num_rows == 1
        with refusal("Did you mean 'good'?"):
            opened.read(["god"])
    with open_table(path, columns=[]) as opened:
        assert opened.n_rows == 1


def test_limits(read, monkeypatch):
    monkeypatch.setattr(table, "MOST_COLUMNS", 2)
    with refusal("3 columns", TooLargeError):
        read("a,b,c\n1,2,3\n")
    with refusal("8 MB", TooLargeError):
        read("a" * 9_000_000)


def test_glob_is_one_table(tmp_path):
    (tmp_path / "2.csv").write_text("b,a\ny,1.7\n")
    (tmp_path / "1.csv").write_text("a,b\n1,x\n")
    assert load(tmp_path / "*.csv") == {"a": [1.0, 1.7], "b": ["x", "y"]}
    (tmp_path / "3.csv").write_text("a,c\n1,x\n")
    with pytest.raises(InputError, match=r"3\.csv does not .* lacks 'b' and adds 'c'"):
        load(tmp_path / "*.csv")
    with refusal("No file matches"):
        load(tmp_path / "*.tsv")


def test_large_file_is_spooled_and_cleared_away(tmp_path, monkeypatch):
    scratch, path = tmp_path / "scratch", tmp_path / "long.csv"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(spool, "MEMORY_BYTES", 50_000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2**14)
    rows = "a,b\n" + "".join(f"x,{number}\n" for number in range(9_000))
    path.write_text(rows + "y,1.7\n")
    with open_table(path) as opened:
        assert list(scratch.rglob("*.arrow"))
        assert [len(batch) for batch in opened.batches(rows=4_000)] == [4_000, 4_000, 1_001]
        assert opened.read(["b", "a"]).column(0).to_pylist() == [*range(9_000), 1.7]
    opened.close()
    path.write_text(rows + "y,oops\n")
    with refusal("line 9002"):
        open_table(path)
    assert not list(scratch.iterdir())


def test_parquet(tmp_path):
    first = pa.table({" n ": pa.array([1, 2], pa.int32()), "x": pa.array([1, 2], pa.float32())})
    pq.write_table(first, tmp_path / "1.parquet")
    with open_table(tmp_path / "1.parquet") as opened:
        assert opened.read().schema == pa.schema({"n": pa.int32(), "x": pa.float32()})
    pq.write_table(pa.table({"x": [float("nan")], "n": [0.5]}), tmp_path / "2.parquet")
    both = tmp_path / "*.parquet"
    assert load(both, kinds={"x": "text"}) == {"n": [1, 2, 0.5], "x": ["1", "2", None]}
    with refusal("Column 'n' of"):
        load(both, kinds={"n": "boolean"})

    pq.write_table(pa.table({"x": [1.0], "n": ["a"]}), tmp_path / "3.parquet")
    assert len(load(both, columns=["x"])["x"]) == 4
    with refusal("Column 'n' holds string in"):
        load(both)
    (tmp_path / "3.parquet").write_bytes((tmp_path / "1.parquet").read_bytes()[:-9])
    with refusal("3.parquet is cut short"):
        load(both)


@pytest.fixture
def book(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as writer:
        sheet = writer.add_worksheet()
        sheet.write(1, 1, "My report")
        sheet.write_row(3, 1, ["zip", "x", "when", "ok", "ratio"])
        sheet.write_row(4, 1, ["007", 1e-12, datetime(2024, 2, 1, 3, 4), True, 1.234])
        sheet.write_row(6, 1, [12, 1 / 3, "NA", False])
        sheet.write_formula(6, 5, "=1/0", None, "#DIV/0!")
    return path


def test_workbook(book):
    assert load(book, columns=["zip", "x", "when", "ok"], decimal=",") == {
        "zip": ["007", None, "12"],
        "x": [1e-12, None, 1 / 3],
        "when": [datetime(2024, 2, 1, 3, 4), None, None],
        "ok": [True, None, False],
    }
    with refusal("row 7: '#ERROR!' in column 'ratio'"):
        load(book)


def test_bad_workbooks(book, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_CELLS", 10)
    with refusal("reaches cell F7", TooLargeError):
        load(book)
    monkeypatch.setattr(workbook, "MOST_UNPACKED_BYTES", 10)
    with refusal("unpacks", TooLargeError):
        load(book)
    book.write_bytes(book.read_bytes()[:500])
    with refusal("book.xlsx is cut short"):
        load(book)
    zipfile.ZipFile(book, "w").close()
    with refusal("not xlsx"):
        load(book)


def test_a_worksheet_can_be_chosen(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as writer:
        for name, value in (("Notes", 1), ("Data", 2)):
            writer.add_worksheet(name).write_column(0, 0, ["x", value])
    with pytest.warns(Notice, match="For 'Data', give --sheet"):
        assert load(path) == {"x": [1]}
    assert load(path, sheet="Data") == load(path, sheet=2) == {"x": [2]}
    with refusal("Did you mean 'Data'?"):
        load(path, sheet="data")


def test_one_leading_zero_among_many_numbers_is_not_silent(read):
    decimals, whole = [f"{row}.5" for row in range(200)], list(map(str, range(200)))
    assert read("\n".join(["x", *decimals, "007"]))["x"][-2:] == [199.5, 7]
    with pytest.warns(Notice, match="'05' in column 'x' has a leading zero"):
        assert read("\n".join(["x", *whole, "05"]))["x"][-1] == "05"
