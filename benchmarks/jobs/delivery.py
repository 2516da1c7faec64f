"""Specs, rules, templates and delivery."""

import multiprocessing
import re
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
from ours import Scratch

from jobs import Jobs

GOAL = {"event": "click"}
SUBJECTS = {f"s{i}": f"{{{{ name }}}}, {i + 2} new things" for i in range(8)}
LINKS = "https://befit.example"
ZONES = pl.Series(["Europe/Berlin", "Asia/Tokyo", "America/New_York", "Africa/Lagos", None])
STORY = (
    '<table width="100%" style="border:0;padding:8px"><tr><td style="font:16px sans-serif">'
    "<h2>For you, {{ name | default: 'friend' }}</h2>{% if points > 50 %}<b>Gold</b>{% endif %}"
    f"<p>{'We roast on Mondays and post on Tuesdays. ' * 15}</p>"
    '<a href="https://shop.example/NUMBER?from=mail">Read on</a></td></tr></table>\n'
)


def readers(n: int) -> pl.DataFrame:
    number = pl.int_range(n)
    return pl.select(
        person=pl.format("u{}", number),
        email=pl.format("u{}@example.com", number),
        name=pl.format("Ann {}", number),
        points=number % 100,
        shop=number % 2_000,
        town=pl.format("t{}", number % 2_000),
        timezone=pl.lit(ZONES).gather(number % len(ZONES)),
    )


def stories(n: int) -> str:
    return "".join(STORY.replace("NUMBER", str(i)) for i in range(n))


def newsletter(scratch: Scratch, name: str = "news", **delivery: object):
    folder = {"kind": "folder", "folder": f"{scratch.folder.name}/out", "links": LINKS}
    scratch.engine.set_channel("out", folder)
    own = {"channel": "out", "sender": "hello@shop.example", "body": stories(2), "waves": []}
    spec = {"goal": GOAL, "components": {"subject": SUBJECTS}, "delivery": own | delivery}
    scratch.engine.apply({"campaigns": {name: spec}})
    return scratch.engine.campaign(name)


def apply_campaigns(scratch: Scratch, n: int) -> Jobs:
    """campaigns of 128 variants"""
    components = {"subject": SUBJECTS} | {part: {a: a for a in "abcd"} for part in "xy"}
    campaigns = {
        f"c{i}": {"goal": GOAL, "audience": f"shop = {i}", "components": components}
        for i in range(n)
    }
    yield "apply twice", lambda: [scratch.engine.apply({"campaigns": campaigns}) for _ in range(2)]


def apply_mail(scratch: Scratch, n: int) -> Jobs:
    """subjects for an e-mail of 50 kB"""
    delivery = {"sender": "hello@shop.example", "body": stories(55)}
    subjects = {f"s{i}": f"{{{{ name }}}}, offer {i}" for i in range(n)}
    spec = {"goal": GOAL, "components": {"subject": subjects}, "delivery": delivery}
    yield "apply", lambda: scratch.engine.apply({"campaigns": {"news": spec}})


def long_lists(scratch: Scratch, n: int) -> Jobs:
    """numbers and texts in an audience's lists, for 100,000 people"""
    shops, towns = (", ".join(form.format(i) for i in range(n)) for form in ("{}", "'t{}'"))
    audience = f"shop IN ({shops}) OR town IN ({towns})"
    campaign, people = scratch.campaign({"s": ["a", "b"]}, audience=audience), readers(100_000)
    yield "decide", lambda: campaign.decide_batch(people, dry_run=True)


def many_rules(scratch: Scratch, n: int) -> Jobs:
    """alternatives that each have a rule, for 20,000 people"""
    offers = {f"o{i}": {"text": "Hi", "when": f"town <> 't{i}'"} for i in range(n)}
    scratch.engine.apply({"campaigns": {"c": {"goal": GOAL, "components": {"offer": offers}}}})
    campaign, people = scratch.engine.campaign("c"), readers(20_000)
    yield "decide", lambda: campaign.decide_batch(people, dry_run=True)


def large_mail(scratch: Scratch, n: int) -> Jobs:
    """kB in an e-mail, for 200 people"""
    newsletter(scratch, body=stories(n)).launch(readers(200))
    yield "send", scratch.engine.deliver


def zones_and_caps(scratch: Scratch, n: int) -> Jobs:
    """stored people, for two campaigns with quiet hours under one cap"""
    scratch.engine.import_profiles(readers(n))
    scratch.engine.apply({"caps": {"daily": {"messages": 1, "per": "1d"}}})
    quiet = {"timezone": "UTC", "quiet_hours": "17:00-08:00", "body": "Hello"}
    campaigns = [newsletter(scratch, f"news{i}", priority=i, **quiet) for i in range(2)]

    def work() -> None:
        for campaign in campaigns:
            campaign.reach()
            campaign.launch()
        for _ in range(4):
            scratch.engine.deliver()
            scratch.now += timedelta(hours=5)
        assert [campaign.outbox()["sent"] for campaign in campaigns] == [0, n]

    yield "launch and send", work


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(204)
        self.end_headers()


def receive(port: multiprocessing.SimpleQueue) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    port.put(server.server_port)
    server.serve_forever()


def webhooks(scratch: Scratch, n: int) -> Jobs:
    """messages to a webhook"""
    spawn = multiprocessing.get_context("spawn")
    port = spawn.SimpleQueue()
    spawn.Process(target=receive, args=[port], daemon=True).start()
    scratch.engine.set_channel("hook", {"kind": "webhook", "url": f"http://127.0.0.1:{port.get()}"})
    newsletter(scratch, channel="hook", sender=None, body=None).launch(readers(n))
    yield "send", scratch.engine.deliver


def clicks(scratch: Scratch, n: int) -> Jobs:
    """messages, each opened and clicked"""
    newsletter(scratch).launch(readers(n))
    scratch.engine.deliver()
    mails = Path(scratch.folder.name, "out").iterdir()
    texts = [mail.read_text().replace("=\n", "") for mail in mails]
    links = [re.search(rf"/m/({kind})/([\w-]+)", text).groups() for text in texts for kind in "oc"]

    def work() -> None:
        scratch.now += timedelta(hours=1)
        for kind, token in links:
            scratch.engine.follow_link(kind, token, "Firefox")
        scratch.now += timedelta(hours=1)
        scratch.engine.deliver()

    yield "follow the links", work


def outbox(scratch: Scratch, n: int) -> Jobs:
    """messages in four sends"""
    news = newsletter(scratch)
    for send in "abcd":
        news.launch(readers(n // 4), send=send)
    news.cancel("a")
    yield (
        "count and page ten times",
        lambda: [(news.outbox(), news.messages(), news.messages(send="b")) for _ in range(10)],
    )


def triggers(scratch: Scratch, n: int) -> Jobs:
    """sign-ups earlier in the day, then twenty more one at a time"""
    newsletter(scratch, schedule={"event": "signup", "after": "12h"}, waves=None)
    scratch.engine.track_batch(readers(n).with_columns(event=pl.lit("signup"), at=scratch.now))
    scratch.engine.deliver()

    def work() -> None:
        for i in range(20):
            scratch.engine.track(f"new{i}", "signup")
            scratch.engine.deliver()

    yield "track and send", work


USUAL = {
    apply_campaigns: 50,
    apply_mail: 20,
    long_lists: 70,
    many_rules: 20,
    large_mail: 20,
    zones_and_caps: 2_000,
    webhooks: 500,
    clicks: 500,
    outbox: 40_000,
    triggers: 5_000,
}
