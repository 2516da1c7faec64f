import runpy
from pathlib import Path

import pytest

SIMULATION = Path(__file__).parents[2] / "benchmarks" / "loyalty.py"


@pytest.mark.slow
def test_befit_beats_a_cohort_rule_within_its_budget_and_knows_by_how_much(tmp_path):
    play = runpy.run_path(str(SIMULATION))["play"]
    report, truth, sizes = play(tmp_path / "loyalty.db", 10_000, 6, seed=0, policy={})
    ours, theirs = report["groups"].values()
    for rate in ("opt_in_rate", "completion_rate"):
        assert ours[rate]["value"] > theirs[rate]["value"]
    net = {g: truth[g] - report["groups"][g]["rewards"] / sizes[g] for g in truth}
    assert net["treatment"] > net["control"]
    assert ours["rewards"] + theirs["rewards"] <= report["budget"]["total"]
    found = report["sales"]["treatment_over_holdout"]["per_member"]
    assert 0 < found["low"] < truth["treatment"] < found["high"]
