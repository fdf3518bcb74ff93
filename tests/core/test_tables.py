"""Tables as people save them give the clean table's numbers, or a message that says why not."""

from pathlib import Path

import numpy as np
import pytest
import xlsxwriter

import etude
from etude import UsageError
from etude.analysis.signals import from_table
from etude.core.clocks import find_clock
from etude.core.tables import Table, read_records, write_table

NAMES = ("TA", "SO", "Vastus lat.")
VALUES = np.random.default_rng(0).random((30, 3)) * [1, 1e-7, 1]
ROWS = [list(NAMES), *([repr(float(x)) for x in row] for row in VALUES)]


def text(rows=ROWS, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def beside(name, cell):
    return [[name, *ROWS[0]], *([cell(i), *row] for i, row in enumerate(ROWS[1:]))]


def with_cell(row, cell):
    return [*ROWS[:row], [ROWS[row][0], cell, ROWS[row][2]], *ROWS[row + 1 :]]


def read(content, columns=(), by=None, name="table.csv"):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return from_table(Table(Path(name)), "table", columns, by)


COMMAS = [ROWS[0], *([x.replace(".", ",") for x in row] for row in ROWS[1:])]
SAVED = {
    "clean": text(),
    "semicolons and decimal commas": text(COMMAS, ";"),
    "quoted decimal commas": text([[f'"{x}"' for x in row] for row in COMMAS]),
    "tabs": text(separator="\t"),
    "padded": text(separator=", "),
    "byte-order mark and CRLF": "\ufeff" + text(end="\r\n"),
    "CR": text(end="\r"),
    "title": "Walking, day 2\nRate,1000\n\n" + text(),
    "units": text([ROWS[0], ["mV"] * 3, *ROWS[1:]]),
    "no units": text([ROWS[0], ["-"] * 3, *ROWS[1:]]),
    "empty rows": text([[""] * 3, ROWS[0], [], *ROWS[1:9], [], [""] * 3, *ROWS[9:], [], []]),
    "empty columns": text([["", *row, ""] for row in ROWS]),
    "note below": text() + "\nExported by the lab\n",
    "time": text(beside("Time (s)", lambda i: str(i / 100))),
    "jittered clock": text(beside("horloge", lambda i: str(i + 0.3 * np.sin(i)))),
    "row numbers": text(beside("", str)),
    "trial numbers": text(beside("subject_id", lambda i: str(i // 10))),
    "text": text(beside("phase name", lambda i: '"a, b"')),
    "wide title": "Walking trial, subject 3, left leg, 2024, treadmill\n" + text(),
    "title over an index": "A,walk,today,left\n" + text(beside("", str)),
    "clock last": text([[*row[1:], row[0]] for row in beside("t", lambda i: str(i / 8))]),
    "people": text(beside("who", lambda i: str(i // 15))),
    "inch marks": text(beside("step", lambda i: '5" high' if i in (3, 20) else "flat")),
    "empty comments": text([[*ROWS[0], "Comment"], *([*row, ""] for row in ROWS[1:])]),
    "NumPy": "# " + text(),
    "R": text(
        [[f'"{x}"' for x in NAMES], *([f'"{i}"', *x] for i, x in enumerate(ROWS[1:], 1))], " "
    ),
    "aligned": text([[f'"{x}"' for x in NAMES], *ROWS[1:]], "   "),
    "UTF-16": text(separator="\t", end="\r\n").encode("utf-16"),
    "UTF-16 without a mark": text().encode("utf-16-le"),
    "rows without a time": text([*beside("time", str), ["SD", *ROWS[1]], ["", *ROWS[1]]]),
    "a row called mean": text([*beside("who", lambda i: "A"), ["Mean", "1", "1", "1"]]),
    "all at once": "\ufeffEMG;;\r\n\r\n" + text(COMMAS, ";", "\r\n") + ";;\r\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_each_way_of_saving_gives_the_same_muscles(content):
    series = read(content)
    assert series.names == NAMES
    np.testing.assert_array_equal(series.values, VALUES)


def workbook(**sheets):
    with xlsxwriter.Workbook("table.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i + 1, 1, row)


def test_a_workbook_keeps_every_digit():
    rows = [["EMG"], [], ["who", *NAMES], *(["A", *row] for row in VALUES)]
    rows[5][1] = repr(float(rows[5][1]))  # a number stored as text
    workbook(notes=[["see the protocol"]], data=rows)
    series = read(None, by="WHO", name="table.xlsx")
    assert series.names == NAMES and set(series.groups) == {"A"}
    np.testing.assert_allclose(series.values, VALUES, rtol=1e-14)
    workbook(left=rows, right=rows)
    with pytest.raises(UsageError, match=r"left, right.*--sheet"):
        Table(Path("table.xlsx"))
    assert len(Table(Path("table.xlsx"), "right").values) == 30


@pytest.mark.parametrize("header", [[], [["0", "1", "2"]]])
def test_a_table_without_names_loses_no_row_and_gains_none(header):
    np.testing.assert_array_equal(read(text(header + ROWS[1:])).values, VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text(with_cell(5, "")), "'SO'.*a gap in row 6"),
        ("A title\n\n" + text(with_cell(1, "NaN")), "'SO'.*a gap in row 4"),
        (text([*ROWS[:3], [], *with_cell(5, "oops")[3:]]), "'SO'.*'oops'.*row 7"),
        (text(with_cell(5, '"1,234"')), "'1,234'"),
        (text(with_cell(5, "inf")), "'inf'"),
        (text([ROWS[0], ["NaN"] * 3, *ROWS[1:]]), "'TA'.*a gap in row 2"),
        ('a,b\n"1,911",809\n12,"2,500"\n3,4\n', "'1,911'.*thousands"),
        (text([["TA", "SO", "ta"], *ROWS[1:]]), "2 columns named 'ta'"),
        (text([*ROWS, ROWS[0], *ROWS[1:]]), "'TA'.*row 32"),
        (text(beside("GM", lambda i: f"{i / 7:.2f} mV")), "'GM'.*'0.00 mV'"),
        ("a,b\noops,1\n2,5\n3,4\n", "'oops'.*row 2"),
        (text(ROWS[:1]), "no rows of numbers"),
        ("", "no rows of numbers"),
        (bytes(range(256)) * 9, "neither a workbook nor text"),
        (",".join("1" * 5000), "5,000 columns"),
    ],
)
def test_trouble_is_named(content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


@pytest.mark.parametrize(
    "rows",
    [
        '"1,234.5",0.125\n"12,345,678.0",2\n999.25,3',
        "1.234,5;0,125\n12.345.678,0;2\n999,25;3",
        "1 234,5;0,125\n12 345 678,0;2\n999,25;3",
    ],
)
def test_thousands_separators_beside_decimals_are_read(rows):
    assert read(rows).values.tolist() == [[1234.5, 0.125], [12345678, 2], [999.25, 3]]


def test_columns_can_be_chosen_and_a_clock_gives_the_rate():
    series = read(text(beside("time [ms]", lambda i: str(i // 2))), ["v*", "ta"])
    assert series.names == ("Vastus lat.", "TA")
    assert series.dt == pytest.approx(5e-4, rel=0.05)


def test_written_text_is_never_a_formula():
    write_table(Path("out.csv"), [("=name", ["+1", "a,b"]), ("value", [-1.5, 2.0])])
    assert Path("out.csv").read_text() == "'=name,value\n'+1,-1.5\n\"a,b\",2.0\n"


def test_records_are_found_below_a_title():
    Path("map.csv").write_text("Our montage\n\nMuscles;Electrode\nbiceps;BB\n;\n")
    assert read_records(Path("map.csv"), ("electrode", "muscle")) == [
        {"electrode": "BB", "muscle": "biceps"}
    ]


@pytest.mark.parametrize(
    "text",
    [
        "x,t\n\u22121,0\n2,0.5\n3,1",
        "x;Time (ms)\n-1;0\n2;500\n3;1000",
        "x,time\n,ms\n-1,0\n2,500\n3,1000",
        "x,X [s]\n-1,0\n2,0.5\n3,1",
        "x,timestamp\n-1,2027-01-04 10:00:00.0\n2,2027-01-04 10:00:00.5\n3,2027-01-04 10:00:01.0",
        "x,time\n-1,10:00:00.000\n2,10:00:00.500\n3,10:00:01.000",
    ],
)
def test_every_reader_finds_the_same_time(text):
    Path("t.csv").write_text(text)
    clock = find_clock(table := Table(Path("t.csv")))
    assert (clock.values * clock.tick).tolist() == [0, 0.5, 1]
    assert table.numbers([table.find("x")])[:, 0].tolist() == [-1, 2, 3]


@pytest.mark.parametrize(
    ("above", "name", "tick"),
    [
        ("Window 50 ms", "Time (s)", 1),
        ("Subject NS,,", "Time", 1),
        ("", "time (\u00b5s)", 1e-6),
        ("", "timeMin", 60),
    ],
)
def test_only_the_clocks_own_heading_says_its_unit(above, name, tick):
    Path("t.csv").write_text(f"{above}\n{name},Second lumbrical,b\n0,1,1\n1,2,0\n2,3,1")
    assert find_clock(Table(Path("t.csv"))).tick == tick
    assert etude.load("t.csv").names["observation"] == ("Second lumbrical", "b")


def test_a_column_of_words_called_time_is_no_clock():
    Path("t.csv").write_text("time,a,b\npre,1,1\npre,2,0\npost,3,1")
    assert find_clock(Table(Path("t.csv"))) is None


@pytest.mark.parametrize(
    ("header", "angle", "length"),
    [
        ("time,knee,x", None, None),
        ("time,knee (deg),x (mm)", "deg", "mm"),
        ("time,knee [°],x [m]", "deg", "m"),
        ("time,knee_deg,x_cm", "deg", "cm"),
        ("time,kneeRad,x in mm", "rad", "mm"),
        ("time,knee (°/s),x_mm_s", "deg", "mm"),
        ("time,knee,x\ns,degrees,mm", "deg", "mm"),
        ("inDegrees=yes\nendheader\ntime,knee,x", "deg", None),
        ("inDegrees=no\nendheader\ntime,/jointset/knee_r/knee/value,x", "rad", None),
    ],
)
def test_a_column_is_found_without_its_unit_and_states_it(header, angle, length):
    Path("t.csv").write_text(f"{header}\n0,1,1\n1,2,0\n2,3,1")
    table = Table(Path("t.csv"))
    assert table.angle_unit(table.find("Knee")) == angle
    assert table.length_unit(table.find("x")) == length
