import polars as pl
import pytest
from mailing import mailed, readers

from befit.delivery.deciding import decide_due
from befit.store import sends

from helpers import outcomes


@pytest.mark.parametrize("call", ["train", "report"])
def test_messages_that_a_crash_left_waiting_are_no_failures(engine, clock, folder, call):
    news = mailed(engine)
    news.launch(readers(5), send="one")
    decide_due(news.live, sends.find(engine.db, news.live.id, "one"), 100)
    assert news.outbox()["waiting"] == 5
    clock.advance(days=2)
    getattr(news, call)()
    assert outcomes(news)["counted"].to_list() == [False] * 5


def test_an_export_says_whether_somebody_is_suppressed(engine):
    engine.import_profiles(readers(3))
    engine.link("phone", "u0")
    engine.track("phone", "unsubscribe")
    engine.suppress(pl.DataFrame({"person": ["U1@example.com"]}))
    found = [engine.export_person(person)["suppressed"] for person in ("u0", "u1", "u2")]
    assert found == ["unsubscribed", "listed", None]
