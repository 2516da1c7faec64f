"""Sending through a real mail server, and what can go wrong on the way."""

import os
import signal
import ssl
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from mailing import (
    BROWSER,
    by_smtp,
    events_of,
    free_port,
    links,
    mail_server,
    mailed,
    parsed,
    readers,
)
from serving import NO_KEY, Served, eventually, serving

import befit

from helpers import outcomes

pytestmark = pytest.mark.smtp


def test_a_welcome_campaign_moves_to_the_template_whose_links_are_followed(engine, clock, inbox):
    rates = {"Plain": 0.05, "Tour": 0.1, "Gift": 0.4, "Story": 0.1}
    templates = {
        name.lower(): {"data": {"subject": name, "body": f"{name}: https://shop.example/{name}"}}
        for name in rates
    }
    schedule = {"event": "signup", "after": "1h"}
    welcome = mailed(engine, "welcome", {"components": {"template": templates}}, schedule=schedule)
    rng, shares = np.random.default_rng(0), []
    with serving(engine) as api:
        for day in readers(900).iter_slices(150):
            engine.track_batch(day.with_columns(event=pl.lit("signup"), at=clock.advance(hours=1)))
            assert engine.deliver().sent == 0
            clock.advance(hours=1)
            assert engine.deliver().sent == 150
            clock.advance(minutes=30)
            mails = sorted(map(parsed, inbox.raw[-150:]), key=lambda mail: str(mail["To"]))
            for mail in mails:
                if rng.random() < rates[mail["Subject"]]:
                    followed = api.get(links(mail, "c")[0], headers=BROWSER | NO_KEY)
                    assert followed.headers["location"] == f"https://shop.example/{mail['Subject']}"
            shares.append(np.mean([mail["Subject"] == "Gift" for mail in mails]))
            clock.advance(hours=22)
            engine.train()
    assert shares[0] < 0.4
    assert shares[-1] > 0.85
    assert len(set(inbox.to)) == len(inbox.to) == welcome.outbox()["sent"] == 900


def test_the_server_sends_by_itself_and_answers_the_links(tmp_path):
    with mail_server() as inbox, befit.open(tmp_path / "served.db") as engine:
        by_smtp(engine, inbox.port)
        mailed(engine, schedule={"event": "signup"})
        with Served(engine, tmp_path) as server:
            server.api.post("/v1/events", json={"person": "ann@example.com", "event": "signup"})
            eventually(lambda: inbox.raw)
            [leave] = links(parsed(inbox.raw[0]), "u")
            server.api.post(leave, headers=NO_KEY).raise_for_status()
        assert engine.suppressed().rows() == [("ann@example.com", "unsubscribed")]
        assert leave[5:] not in server.log.read_text()


def test_a_killed_worker_leaves_nobody_with_two_and_nobody_missed_silently(where):
    later = lambda: datetime.now(UTC) + timedelta(minutes=20)  # noqa: E731
    with mail_server() as inbox, befit.open(where) as engine:
        by_smtp(engine, inbox.port)
        mailed(engine).launch(readers(600))
        for moment in (150, 400):

            def kill(address, server, moment=moment):
                if len(inbox.to) == moment:
                    os.kill(worker.pid, signal.SIGKILL)  # noqa: B023

            inbox.at_data = kill
            worker = subprocess.Popen([sys.executable, "-m", "befit", "--db", where, "deliver"])
            assert worker.wait(120) == -signal.SIGKILL
        with befit.open(where, clock=later) as restarted:
            restarted.deliver()
        news = engine.campaign("news")
        states = {message["address"]: message["state"] for message in news.messages(limit=1000)}
        assert max(Counter(inbox.to).values()) == 1
        assert len(states) == 600
        assert set(states.values()) == {"sent", "unknown"}
        assert {address for address, state in states.items() if state == "sent"} <= set(inbox.to)
        assert "fate_unknown" in [problem["code"] for problem in news.outbox()["problems"]]


def test_two_workers_on_one_schedule_claim_each_message_once(engine, where, clock, inbox):
    engine.import_profiles(readers(500))
    news = mailed(engine, schedule={"cron": "0 10 * * *"}, timezone="UTC")
    clock.advance(hours=1)
    with befit.open(where, clock=clock) as other, ThreadPoolExecutor(2) as pool:
        sent = [run.sent for run in pool.map(lambda worker: worker.deliver(), [engine, other])]
    assert sum(sent) == len(inbox.to) == len(set(inbox.to)) == 500
    assert len(news.outbox()["sends"]) == 1
    assert len(inbox.peers) <= 8


def test_a_cap_holds_when_two_campaigns_reach_people_at_once(engine, where, clock, inbox):
    engine.apply({"caps": {"daily": {"messages": 1, "per": "1d"}}})
    for name in "one", "two":
        mailed(engine, name).launch(readers(300))
    with befit.open(where, clock=clock) as other, ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda worker: worker.deliver(), [engine, other]))
    assert len(inbox.to) == len(set(inbox.to)) == 300
    assert sum(c.outbox()["reasons"].get("capped", 0) for c in engine.campaigns()) == 300


def test_somebody_who_unsubscribes_while_their_message_waits_gets_nothing(engine, clock, inbox):
    news = mailed(engine)
    news.launch(readers(3))
    engine.track("u0", "unsubscribe")
    inbox.at_rcpt = lambda address: "451 4.7.1 Greylisted"
    engine.deliver()
    engine.track("u1@example.com", "unsubscribe")
    inbox.at_rcpt = lambda address: None
    clock.advance(minutes=2)
    engine.deliver()
    assert inbox.to == ["u2@example.com"]
    assert news.outbox()["reasons"] == {"suppressed": 2}


def test_a_message_is_learnt_from_only_once_it_is_out(engine, clock, inbox):
    news = mailed(engine)
    news.launch(readers(3))
    inbox.at_data = lambda address, _: address != "u0@example.com" and "452 4.2.2 Mailbox full"
    engine.deliver()
    assert outcomes(news)["counted"].to_list() == [True, False, False]
    inbox.at_data = lambda address, _: address == "u2@example.com" and "452 4.2.2 Mailbox full"
    assert engine.deliver().sent == 0
    tries = []
    for _ in range(11):
        clock.advance(minutes=1)
        engine.deliver()
        tries.append(news.messages(state="waiting")[0]["attempts"])
    assert tries[-1] == 4
    clock.advance(days=2)
    engine.deliver()
    assert news.outbox()["reasons"] == {"expired": 1}
    assert outcomes(news)["counted"].to_list() == [True, True, False]


def test_each_kind_of_refusal_has_its_own_end(engine, clock, inbox):
    replies = {
        "u0@example.com": "550 5.1.1 No such user",
        "u1@example.com": "550 5.7.1 Rejected by policy",
        "u2@example.com": "550 User unknown",
    }
    inbox.at_rcpt = replies.get

    def at_data(address, server):
        if address == "u3@example.com":
            return "554 5.6.0 Looks like spam"
        return server.transport.abort() if address == "u4@example.com" else None

    inbox.at_data = at_data
    news = mailed(engine)
    news.launch(readers(6))
    engine.deliver()
    clock.advance(hours=1)
    engine.deliver()
    ends = {m["person"]: (m["state"], m["reason"], m["attempts"]) for m in news.messages()}
    assert [ends[f"u{i}"] for i in range(6)] == [
        *[("failed", reason, 1) for reason in ("bounced", "refused", "bounced", "refused")],
        ("unknown", "no_reply", 1),
        ("sent", None, 0),
    ]
    assert engine.suppressed(readers(6)).rows() == [("u0", "bounced"), ("u2", "bounced")]
    assert events_of(engine, "u0") == ["bounce", "undelivered"]
    assert outcomes(news)["counted"].sum() == 1


def test_a_bad_address_or_value_stops_only_its_own_message(engine, inbox):
    people = readers(5).with_columns(
        email=pl.Series(
            ["a@example.com", "b at example", "c@example.com>\r\nDATA", None, "e@müller.de"]
        ),
        first_name=pl.Series(["A", "B", "C", "D", "Eve\r\nBcc: spy@example.com"]),
        items=pl.Series([0, 1, 1, 1, 2]),
    )
    subjects = {"components": {"subject": {"a": "Hi {{ first_name }}"}}}
    news = mailed(engine, spec=subjects, body="{{ 10 | divided_by: items }} each\n.\n.. bye")
    news.launch(people)
    assert str(engine.deliver()) == "1 sent, 1 skipped, 3 failed."
    assert news.outbox()["reasons"] == {"bad_address": 2, "template_failed": 1, "no_address": 1}
    assert inbox.to == ["e@xn--mller-kva.de"]
    mail = parsed(inbox.raw[0])
    assert (mail["Subject"], mail["Bcc"]) == ("Hi Eve Bcc: spy@example.com", None)
    assert mail.get_body("plain").get_content().startswith("5 each\r\n.\r\n.. bye")
    assert "3. `befit outbox news --state failed`" in " ".join(str(news.report()).split())


def test_a_send_waits_for_a_server_that_is_down(engine, clock):
    by_smtp(engine, port := free_port())
    news = mailed(engine)
    news.launch(readers(300))
    assert "cannot be used" in engine.deliver().problems["mail"]
    assert news.outbox()["problems"][0]["code"] == "channel_down"
    assert not outcomes(news)["counted"].any()
    with mail_server(port) as inbox:
        assert engine.deliver().sent == 0
        clock.advance(minutes=2)
        assert engine.deliver().sent == len(inbox.to) == 300
    assert outcomes(news)["counted"].all()
    assert news.outbox()["problems"] == []


@pytest.mark.parametrize(
    "reply", ["554 5.7.1 Relay access denied", "550 5.1.0 Sender address rejected: User unknown"]
)
def test_an_objection_to_the_sender_costs_nobody_their_message(lite, reply):
    with mail_server() as inbox:
        inbox.at_rcpt = lambda address: reply
        by_smtp(lite, inbox.port)
        news = mailed(lite)
        news.launch(readers(5))
        assert lite.deliver().problems == {"mail": reply}
    assert news.outbox()["waiting"] == 5
    assert lite.suppressed(readers(5)).is_empty()


def test_the_rate_limit_holds(lite):
    with mail_server() as inbox:
        moments = []
        inbox.at_data = lambda *_: moments.append(time.monotonic())
        by_smtp(lite, inbox.port, rate=40)
        mailed(lite).launch(readers(70))
        assert lite.deliver().sent == 70
    assert max(sum(0 <= later - at < 1 for later in moments) for at in moments) <= 40 * 1.4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_a_password_goes_only_to_a_server_with_a_valid_certificate(
    lite, security, tmp_path, monkeypatch
):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    logins = []

    def check(server, session, envelope, mechanism, login):
        logins.append(login.password)
        return AuthResult(success=True)

    tls = {"tls_context" if security == "starttls" else "ssl_context": context}
    news, login = mailed(lite), {"security": security, "user": "shop", "password": "s3cret"}
    with mail_server(authenticator=check, auth_require_tls=False, **tls) as inbox:
        by_smtp(lite, inbox.port, host="localhost", **login)
        with pytest.raises(befit.BefitError, match="certificate verify failed"):
            news.send_test("me@example.com")
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        by_smtp(lite, inbox.port, host="127.0.0.1", **login)
        with pytest.raises(befit.BefitError, match="mismatch"):
            news.send_test("me@example.com")
        assert logins == []
        by_smtp(lite, inbox.port, host="localhost", **login)
        news.send_test("me@example.com")
    assert (logins, inbox.to) == ([b"s3cret"], ["me@example.com"])


def test_tls_is_not_given_up_because_the_server_lacks_it(lite):
    with mail_server() as inbox:
        by_smtp(lite, inbox.port, security=None)
        with pytest.raises(befit.BefitError, match="STARTTLS"):
            mailed(lite).send_test("me@example.com")
