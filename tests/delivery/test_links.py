import pytest
from mailing import BROWSER, LINKS, events_of, links, mailed, readers
from serving import NO_KEY, serving

import befit

from helpers import outcomes

HUMAN = BROWSER | NO_KEY
BODY = "https://shop.example/a?x=1&copy=2, https://shop.example/b and https://shop.example/c"


@pytest.fixture
def mail(engine, folder):
    mailed(engine, body=BODY).launch(readers(1))
    engine.deliver()
    return folder.take()[0]


@pytest.fixture
def api(engine):
    with serving(engine) as api:
        yield api


def judged(engine, clock):
    clock.advance(minutes=1)
    engine.deliver()
    return set(events_of(engine, "u0"))


def test_a_reader_opens_and_clicks(engine, clock, mail, api):
    clock.advance(minutes=5)
    assert api.get(links(mail, "o")[0], headers=HUMAN).content.startswith(b"GIF89a")
    followed = api.get(links(mail, "c")[0], headers=HUMAN)
    assert followed.headers["location"] == "https://shop.example/a?x=1&copy=2"
    assert judged(engine, clock) == {"open", "click"}
    assert outcomes(engine.campaign("news"))["converted"].all()


@pytest.mark.parametrize("scan", ["every link", "visible links", "at once", "by name", "head"])
def test_a_scanner_is_no_conversion_but_a_later_reader_is(engine, clock, mail, api, scan):
    clicks, headers = links(mail, "c"), HUMAN
    paths = {"every link": clicks + links(mail, "t"), "visible links": clicks}.get(scan, clicks[:1])
    if scan == "by name":
        headers = NO_KEY | {"User-Agent": "python-requests/2.32"}
    clock.advance(seconds=2 if scan == "at once" else 120)
    for path in paths:
        assert (
            api.request("HEAD" if scan == "head" else "GET", path, headers=headers).status_code
            < 400
        )
        clock.advance(seconds=5 if scan == "every link" else 0.2)
        engine.deliver()
    assert judged(engine, clock) == {"machine_click"}
    assert not outcomes(engine.campaign("news"))["converted"].any()
    api.get(clicks[0], headers=HUMAN)
    assert "click" in judged(engine, clock)


def test_a_mail_proxys_open_is_unknown(engine, clock, folder, api):
    news = mailed(engine, spec={"goal": {"event": "open"}})
    news.launch(readers(2))
    engine.deliver()
    clock.advance(minutes=5)
    api.get(links(folder.take()[0], "o")[0], headers=NO_KEY | {"User-Agent": "Mozilla/5.0"})
    assert judged(engine, clock) == {"machine_open"}
    assert outcomes(news).select("converted", "counted").rows() == [(False, False), (False, True)]


def test_a_changed_or_foreign_link_leads_nowhere(engine, mail, api, tmp_path, clock):
    click, pixel = links(mail, "c")[0], links(mail, "o")[0]
    changed = click[:-6] + ("A" if click[-6] != "A" else "B") + click[-5:]
    for path in changed, click[:-4], pixel.replace("/o/", "/c/"), "/m/c/é", "/m/u/x", "/m/i/0":
        assert api.get(path, headers=HUMAN).status_code == 404
    with (
        befit.open(tmp_path / "same-seed.db", clock=clock, seed=1) as other,
        serving(other) as twin,
    ):
        assert twin.get(click, headers=HUMAN).status_code == 404


@pytest.mark.parametrize("form", ["data", "files"])
def test_one_click_unsubscribes_and_fetching_does_not(engine, mail, api, form):
    assert mail["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    path = mail["List-Unsubscribe"].strip("<>").removeprefix(LINKS)
    assert [path] == links(mail, "u")
    assert 'method="post"' in api.get(path, headers=HUMAN).text
    assert engine.suppressed(readers(1)).is_empty()
    value = "One-Click" if form == "data" else (None, "One-Click")
    for _ in range(2):
        assert (
            api.post(path, headers=NO_KEY, **{form: {"List-Unsubscribe": value}}).status_code == 200
        )
    assert events_of(engine, "u0") == ["unsubscribe"]
    engine.campaign("news").launch(readers(2), send="next")
    assert engine.deliver().sent == 1


def test_an_erased_persons_links_work_and_credit_nobody_else(engine, clock, folder, mail, api):
    engine.forget("u0")
    engine.campaign("news").launch(readers(2).tail(1), send="next")
    engine.deliver()
    clock.advance(minutes=5)
    assert api.get(links(mail, "c")[0], headers=HUMAN).status_code == 302
    api.post(links(mail, "u")[0], headers=NO_KEY)
    assert judged(engine, clock) == set(events_of(engine, "u1")) == set()
    assert engine.suppressed(readers(2))["person"].to_list() == ["u0"]


def test_a_test_send_records_nothing(lite, clock, lite_folder):
    news = mailed(lite)
    news.pause()
    with serving(lite) as api:
        api.post("/v1/campaigns/news/send-test", json={"to": "me@example.com", "variant": "b"})
        [mail] = lite_folder.take()
        assert api.get(links(mail, "c")[0], headers=HUMAN).status_code == 302
        assert api.post(links(mail, "u")[0], headers=NO_KEY).status_code == 200
        assert api.get("/v1/campaigns/news/outbox").json()["sends"] == []
    news.resume()
    assert (mail["Subject"], news.decide("me@example.com").reason) == ("News", "explore")
