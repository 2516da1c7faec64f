"""One Spark session for all these tests, with buckets so small that every table has several."""

import os
import sys

import polars as pl
import pytest

import befit
import befit.spark


@pytest.fixture(scope="session")
def spark():
    sql = pytest.importorskip("pyspark.sql")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.codegen.wholeStage": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    # Each task may fail once, so that retries can be tested.
    session = sql.SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def lake(spark, lite, tmp_path, monkeypatch):
    monkeypatch.setattr("befit.spark.tasks.PART_ROWS", 1000)
    return befit.spark.open(lite, spark, tmp_path / "lake")


@pytest.fixture
def twin(tmp_path, clock):
    """One machine, with the same seed and clock as the lake's database."""
    with befit.open(tmp_path / "twin.db", clock=clock, seed=1) as engine:
        yield engine


@pytest.fixture
def parquet(tmp_path):
    """Saves a frame, and gives its path."""
    paths = (tmp_path / f"table-{n}.parquet" for n in range(1000))

    def save(frame: pl.DataFrame):
        frame.write_parquet(path := next(paths))
        return path

    return save
