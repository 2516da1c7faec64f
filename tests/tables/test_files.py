import csv
import io
import json
import random
import sys
import zipfile
from contextlib import suppress
from datetime import date

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from befit import BefitError
from befit.tables import AS_GIVEN, Shape, Table, delimited, preview, read, read_slices, reading

PEOPLE = Shape()
NOBODY = Shape(required=())
CLEAN = """person,first_name,orders,spend,joined,vip,zip
007,Zoë,3,1234.5,2026-03-24,true,01067
Ann@Example.com,Ann,,0,2026-04-03,false,10115
"""
EXPECTED = pl.DataFrame(
    {
        "person": ["007", "ann@example.com"],
        "first_name": ["Zoë", "Ann"],
        "orders": [3, None],
        "spend": [1234.5, 0.0],
        "joined": [date(2026, 3, 24), date(2026, 4, 3)],
        "vip": [True, False],
        "zip": ["01067", "10115"],
    }
)
FORMS = {
    "clean": CLEAN,
    "german": CLEAN.replace(",", ";")
    .replace("1234.5", "1.234,50 €")
    .replace("2026-03-24", "24.03.2026"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "declared": "sep=;\n" + CLEAN.replace(",", ";"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "headers": CLEAN.replace("person,first_name", " PERSON ,First Name"),
    "title": "Customers, March; all\n\nExported:,today\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "separator after rows": CLEAN.replace("7\n", "7,\n").replace("5\n", "5,\n"),
    "spaces": CLEAN.replace(",", ", ").replace("1234.5", '"$1,234.50"'),
    "null": CLEAN.replace(",,", ",N/A,").replace("true", "TRUE"),
    "american": CLEAN.replace("2026-03-24", "3/24/2026").replace("2026-04-03", "4/3/2026"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_reads_alike(saved, form):
    assert_frame_equal(read(saved(FORMS[form]), PEOPLE), EXPECTED)
    assert_frame_equal(read(saved(FORMS[form]), NOBODY), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_every_encoding_reads_alike(saved, encoding):
    assert_frame_equal(read(saved(CLEAN, encoding=encoding), PEOPLE), EXPECTED)


@pytest.mark.parametrize("name", ["é", "Müller", "Åsa Öberg", "l’été €5", "Groß", "João"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_far_down_is_enough(saved, name, encoding):
    path = saved("person\n" + "somebody\n" * 9000 + name, encoding=encoding)
    assert read(path, PEOPLE)["person"][-1] == name


def test_workbooks_parquet_and_json_read_like_csv(saved, workbook, tmp_path):
    rows = [[], ["Customers"], [], EXPECTED.columns, *EXPECTED.rows()]
    EXPECTED.write_parquet(tmp_path / "a[1]*.parquet")
    for path in (
        workbook(Notes=[["Read me"]], People=rows),
        tmp_path / "a[1]*.parquet",
        saved(EXPECTED.write_ndjson(), "list.jsonl"),
        saved(json.dumps(EXPECTED.to_dicts(), default=str, indent=2), "list.json", "utf-16"),
    ):
        assert_frame_equal(read(path, PEOPLE), EXPECTED)


def test_a_workbook_names_its_sheet_and_row(workbook):
    path = workbook(A=[["person"], [7], [8]], B=[[], ["person"], [1], [], [1234567890123456789]])
    with pytest.raises(BefitError, match=r"A, B\. Name one with --sheet"):
        read(path, PEOPLE)
    assert read(Table(path, sheet="a"), PEOPLE)["person"].to_list() == ["7", "8"]
    with pytest.raises(BefitError, match=r"sheet 'B', row 5, column 'person'.*lost digits"):
        read(Table(path, sheet="B"), PEOPLE)


def test_a_header_alone_is_a_table_without_rows(saved, workbook):
    shape = Shape(times=("at",), numbers=("amount",))
    schema = {"person": pl.String, "at": pl.Int64, "amount": pl.Float64}
    empty = pl.DataFrame(schema=list(schema))
    for table in (saved("person,at,amount"), workbook(A=[list(schema)]), empty):
        assert_frame_equal(read(table, shape), pl.DataFrame(schema=schema))


def test_pandas_needs_no_pyarrow(monkeypatch):
    frame = pd.DataFrame(
        {
            "Person": [7.0, 8.0, 9.0],
            "name": pd.Series(["Ann", float("nan"), None], dtype=object),
            "mixed": [1, "two", 3.0],
            "orders": pd.array([1, None, 3], dtype="Int64"),
            "at": pd.to_datetime(["1970-01-01 01:00:01", None, None]).tz_localize("Europe/Berlin"),
        }
    ).set_index("Person")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setattr("polars._dependencies._PYARROW_AVAILABLE", False)
    assert read(frame, Shape(times=("at",))).rows() == [
        ("7", "Ann", "1", 1, 1_000_000),
        ("8", None, "two", None, None),
        ("9", None, "3", 3, None),
    ]


def test_frames_pass_through_as_they_are():
    frame = pl.DataFrame({"person": ["a", "b"], "note": [" 1.234 ", None]})
    for table in (frame, frame.lazy(), frame.to_pandas()):
        assert_frame_equal(read(table, PEOPLE), frame)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "list.csv is empty"),
        ("Title\n\nperson,a\n1,x\n\n2,Smith, Jo\n", "row 6: '2,Smith,Jo' has 3 cells.*row 3 has 2"),
        ("person,a,b\n1,x,y\n2,x\n", "row 3: '2,x' has 2 cells"),
        ('person,a\n1,"two\nlines"\n2,"cut\n3,x\n', "row 3: a cell opens with a quote"),
        ("person,a\n1,x\n ,y\n", "row 3, column 'person': the cell is empty"),
        ("person,First Name,first_name\n1,a,b\n", "columns 2 and 3"),
        ("Name,E-Mail\nAnn,a@b.c\n", 'Name, E-Mail.*--person "E-Mail".*columns='),
        ("person\n1\n1.23457E+15\n", r"row 3, column 'person': '1.23457E\+15'.*lost digits"),
        ("person,spend\n1,5\nTotal,5\n", "row 3: 'Total' is a row of totals"),
        ("person,a\n1,x\nperson,a\n2,y\n", "row 3: the header again"),
        ("person," + ",".join(f"c{i}" for i in range(500)), "501 columns; the limit is 500"),
        ("person\nИван\n".encode("cp1251"), "Save it again as UTF-8"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
        (b"PAR1\x15 cut short", "cannot be read as Parquet"),
        ('{"person": 1}\n\n{"person": \n', "line 3: this is not JSON"),
        ('{"person": 1}\n[2]\n', r"row 2: \[2\] is not an object"),
        ('{"person": 1}\n\n{"a": 2}\n', "row 3, column 'person': the cell is empty"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_wrong_file_names_the_place_and_the_cause(saved, content, message):
    with pytest.raises(BefitError, match=message):
        read(saved(content), PEOPLE)


def test_only_frames_and_literal_paths_are_tables(saved):
    folder = saved(CLEAN).parent
    for wrong in (None, [{"person": 1}], folder, folder / "*.csv", saved("x", "a.pdf"), "a\0"):
        with pytest.raises(BefitError, match="CSV, Excel, Parquet or JSON Lines"):
            read(wrong, PEOPLE)


def test_mapping_a_header_loses_no_column(saved):
    table = Table(saved("Person,E-Mail\nAnn,A@b.c\n"), {"person": "e-mail"})
    assert read(table, PEOPLE).to_dicts() == [{"original_person": "Ann", "person": "a@b.c"}]
    listed = read(table, Shape(keep_ids=True))
    assert listed.select("person", "e_mail", AS_GIVEN).row(0) == ("a@b.c", "A@b.c", "A@b.c")


def test_a_large_file_comes_in_slices_with_the_types_of_the_whole(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 500)
    monkeypatch.setattr(reading, "KEPT_BYTES", 1000)
    rows = [f'{i},0,03/04/2026,"a\nb",1' for i in range(200)] + ["x,2.5,03/24/2026,c,01"]
    told = []
    path = saved("\n".join(["person,spend,day,note,code", *rows]))
    slices = list(read_slices(Table(path, progress=lambda *both: told.append(both)), PEOPLE))
    assert len(slices) == len(told) > 5
    assert told[-1] == (201, 201)
    assert pl.concat(slices).row(0) == ("0", 0.0, date(2026, 3, 4), "a\nb", "1")


def test_a_preview_shows_the_table_as_written(saved):
    shown = preview(saved("Export\n\nE-Mail;Sent At;\nA@b.c;03/04/2026;\nx;;\n"), 1)
    assert (shown.headers, shown.rows) == (["E-Mail", "Sent At"], [["A@b.c", "03/04/2026"]])


def test_random_text_is_read_as_the_csv_module_reads_it_or_refused(saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 12)
    rng, accepted = random.Random(0), 0
    for _ in range(300):
        out = io.StringIO()
        for _ in range(rng.randint(1, 4)):
            cells = ["".join(rng.choices('xé,"\n;', k=rng.randint(0, 3))) for _ in range(3)]
            csv.writer(out, lineterminator="\n").writerow(cells)
        body = list(out.getvalue())
        damaged = rng.random() < 0.5
        if damaged:
            body[rng.randrange(len(body))] = rng.choice(["", '"', ",", "\n"])
        text = "".join(body)
        with suppress(*[BefitError] * damaged):
            found = read(Table(saved("a,b,c\n" + text), {"a": "a"}), Shape((), ("a", "b", "c")))
            rows = csv.reader(io.StringIO(text), strict=True)
            cells = [tuple(cell.strip() or None for cell in row) for row in rows]
            assert found.rows() == [row[:3] for row in cells if any(row)]
            accepted += 1
    assert accepted > 150


def test_columns_without_a_header_count_towards_the_limit_only_if_they_hold_something(saved):
    header = "person,a" + "," * 600
    assert read(saved(f"{header}\nann,1{', ' * 600}\n"), Shape()).columns == ["person", "a"]
    with pytest.raises(BefitError, match="the limit is 500"):
        read(saved(f"{header}\nann,1{',x' * 600}\n"), Shape())


def test_an_archive_is_not_taken_for_a_broken_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("members.csv", "person\nann\n")
    with pytest.raises(BefitError, match="Unpack it"):
        read(tmp_path / "export.zip", Shape())
