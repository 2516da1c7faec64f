"""Reports and comparisons. Their code is imported when first used, so deciding starts sooner."""

from typing import TYPE_CHECKING, Any

from befit.campaigns.ledger import Ledger
from befit.engine import wiring
from befit.engine.base import CampaignBase

if TYPE_CHECKING:
    from befit.measure.estimate import Estimate
    from befit.present import Document
    from befit.reports.results import Metric, Results


class CampaignReports(CampaignBase):
    def report(self) -> "Document":
        """Prints well, shows in a notebook, and has `to_dict()` and `to_html()`."""
        from befit.reports.report import report

        return report(self.live, wiring.REPORT_SECTIONS)

    def summary(self) -> dict[str, Any]:
        """The report's headlines as JSON data: the state, what was earned, what needs attention."""
        from befit.reports.report import summary

        return summary(self.live)

    def compare(self, a: str, b: str, *, metric: "Metric" = None) -> "Estimate":
        """Variant `a` minus variant `b`, per person, over everybody eligible for both."""
        return self._results(metric).compare(a, b)

    def lift(self, over: str, *, metric: "Metric" = None) -> "Estimate":
        """The treatment group minus "holdout", "control" or "uniform", per person assigned.

        `metric` names one of the spec's metrics or an event, or is a goal as a dict.
        """
        return self._results(metric).lift(over)

    def _results(self, metric: "Metric") -> "Results":
        from befit.reports.results import Results, metric_goal

        live = self.live
        return Results.of(Ledger(live, metric_goal(live, metric)))
