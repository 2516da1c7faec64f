"""Works each report out ahead of time, so that whoever opens it finds its sums cached."""

from befit.engine.base import EngineBase
from befit.engine.extension import Extension, Job
from befit.spec.time import HOUR


def _refresh(engine: EngineBase) -> None:
    from befit.reports.report import report

    for loader in engine.loaders():
        report(loader.current())


EXTENSION = Extension(jobs=[Job("refresh reports", HOUR // 4, _refresh)])
