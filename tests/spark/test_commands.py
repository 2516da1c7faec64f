"""The page's tutorial, in the tests' own Spark session."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

pytestmark = pytest.mark.spark

PAGE = Path(__file__).parents[2] / "docs" / "spark.md"


def test_the_tutorial_runs_as_written(spark, cli, monkeypatch):
    monkeypatch.delenv("BEFIT_LAKE", raising=False)
    tutorial = PAGE.read_text().split("\n## ")[1]
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", tutorial, re.S):
        if kind == "toml":
            Path("weekly.toml").write_text(block)
        elif kind == "python":
            exec(block, {})
        else:
            for line in block.splitlines():
                status, out, errors = cli(*shlex.split(line, comments=True)[1:])
                assert not status, errors
    sends = pl.read_parquet("sends/*.parquet")
    assert sends.columns == ["person", "variant", "subject", "decision"]
    assert sends.height == 3000
    assert "3,000" in out
    assert "1: auto" in cli("models", "weekly")[1]
    assert "needs --spark" in cli("train", "weekly", "--lake", "lake")[2]
    assert "--lake" in cli("train", "weekly", "--spark", "local")[2]
    assert "1 decisions" in cli("lake", "forget", "m7", "--spark", "local", "--lake", "lake")[1]
