import random

import polars as pl
import pytest

from befit.tables import Shape, read
from befit.tables.writing import TableWriter, as_spreadsheet_text


def written(text):
    sheet = as_spreadsheet_text(pl.DataFrame({text: [text]}))
    assert sheet.columns == [sheet.item()]
    return sheet.item()


@pytest.mark.parametrize(
    "text",
    [
        *["=1+1", " =A1", "＝1+1", "\t1", "\r1", "+SUM(A1)", "@SUM (A1)", "-2+3"],
        *["-2+3+cmd|' /C calc'!A0", '-1+HYPERLINK("x")', "+Sheet2!A1", "-\nSUM(1)"],
    ],
)
def test_a_formula_stays_text(text):
    assert written(text) == "'" + text


def test_a_formula_stays_text_where_a_spreadsheet_splits_at_semicolons():
    assert written("Ann;=SUM(1);x") == "Ann;'=SUM(1);x"


@pytest.mark.parametrize(
    "text",
    ["-20% today", "-20% today (only)!", "+49301234", "+49 (30) 12-34", "@ann", "a=b", "'tis"],
)
def test_harmless_text_is_unchanged(text):
    assert written(text) == text


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_ids_read_back_as_they_were(tmp_path, name):
    rng = random.Random(0)
    ids = ["".join(rng.choices("''=+-@;(|!\",a07", k=rng.randint(1, 6))) for _ in range(5000)]
    frame = pl.DataFrame({"person": ["007", "NULL", *ids], "variant": "a"})
    with TableWriter(tmp_path / name) as writer:
        for part in frame.iter_slices(2000):
            writer.write(part)
    assert read(tmp_path / name, Shape()).equals(frame)
