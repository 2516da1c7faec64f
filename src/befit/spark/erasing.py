"""Takes people out of the lake by rewriting each run that holds any of them."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import functions as sql

from befit.spark.log import EARNED, Log


def erase(log: Log, ids: Sequence[str]) -> int:
    """Returns how many decisions went. If it is cut short, doing it again finishes the job."""
    runs, theirs = {run.number: run for run in log.runs()}, sql.col("person").isin(list(ids))
    found = log.decisions([*runs.values()]).where(theirs).groupBy("run").count().collect()
    for number, count in found:
        run, before = runs[number], log.runs()
        for folder in log.every_outcome(run):
            with log.draft() as draft:
                earned = log.spark.read.schema(EARNED).parquet(str(folder))
                earned.where(~theirs).write.parquet(str(draft))
                draft.replace(folder)
        with log.draft() as draft:
            log.whole(run).where(~theirs).write.parquet(str(draft))
            log.add(replace(run, size=run.size - count, edition=run.edition + 1), draft, before)
        log.folder(run).delete()
    return sum(count for _, count in found)
