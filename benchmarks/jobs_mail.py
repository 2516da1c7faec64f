"""Specs, rules, templates and delivery, each at a usual size and at ten times that.

    python jobs_mail.py [JOB ...] [--scale 1]

Times are seconds of this process's processor. The webhook's receiver is a process of its own.
"""

import argparse
import multiprocessing
import re
import time
from collections.abc import Callable
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
from ours import Scratch

Work = Callable[[], object]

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


def apply_campaigns(scratch: Scratch, n: int) -> Work:
    """campaigns of 128 variants, applied twice"""
    components = {"subject": SUBJECTS} | {part: {a: a for a in "abcd"} for part in "xy"}
    campaigns = {
        f"c{i}": {"goal": GOAL, "audience": f"shop = {i}", "components": components}
        for i in range(n)
    }
    return lambda: [scratch.engine.apply({"campaigns": campaigns}) for _ in range(2)]


def apply_mail(scratch: Scratch, n: int) -> Work:
    """subjects for an e-mail of 50 kB"""
    delivery = {"sender": "hello@shop.example", "body": stories(55)}
    subjects = {f"s{i}": f"{{{{ name }}}}, offer {i}" for i in range(n)}
    spec = {"goal": GOAL, "components": {"subject": subjects}, "delivery": delivery}
    return lambda: scratch.engine.apply({"campaigns": {"news": spec}})


def long_lists(scratch: Scratch, n: int) -> Work:
    """numbers and texts in an audience's lists, for 100,000 people"""
    shops, towns = (", ".join(form.format(i) for i in range(n)) for form in ("{}", "'t{}'"))
    audience = f"shop IN ({shops}) OR town IN ({towns})"
    campaign, people = scratch.campaign({"s": ["a", "b"]}, audience=audience), readers(100_000)
    return lambda: campaign.decide_batch(people, dry_run=True)


def many_rules(scratch: Scratch, n: int) -> Work:
    """alternatives that each have a rule, for 20,000 people"""
    offers = {f"o{i}": {"text": "Hi", "when": f"town <> 't{i}'"} for i in range(n)}
    scratch.engine.apply({"campaigns": {"c": {"goal": GOAL, "components": {"offer": offers}}}})
    campaign, people = scratch.engine.campaign("c"), readers(20_000)
    return lambda: campaign.decide_batch(people, dry_run=True)


def large_mail(scratch: Scratch, n: int) -> Work:
    """kB in an e-mail, for 200 people"""
    newsletter(scratch, body=stories(n)).launch(readers(200))
    return scratch.engine.deliver


def zones_and_caps(scratch: Scratch, n: int) -> Work:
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

    return work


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


def webhooks(scratch: Scratch, n: int) -> Work:
    """messages to a webhook"""
    spawn = multiprocessing.get_context("spawn")
    port = spawn.SimpleQueue()
    spawn.Process(target=receive, args=[port], daemon=True).start()
    scratch.engine.set_channel("hook", {"kind": "webhook", "url": f"http://127.0.0.1:{port.get()}"})
    newsletter(scratch, channel="hook", sender=None, body=None).launch(readers(n))
    return scratch.engine.deliver


def clicks(scratch: Scratch, n: int) -> Work:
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

    return work


def outbox(scratch: Scratch, n: int) -> Work:
    """messages in four sends, counted and paged ten times"""
    news = newsletter(scratch)
    for send in "abcd":
        news.launch(readers(n // 4), send=send)
    news.cancel("a")
    return lambda: [(news.outbox(), news.messages(), news.messages(send="b")) for _ in range(10)]


def triggers(scratch: Scratch, n: int) -> Work:
    """sign-ups earlier in the day, then twenty more one at a time"""
    newsletter(scratch, schedule={"event": "signup", "after": "12h"}, waves=None)
    scratch.engine.track_batch(readers(n).with_columns(event=pl.lit("signup"), at=scratch.now))
    scratch.engine.deliver()

    def work() -> None:
        for i in range(20):
            scratch.engine.track(f"new{i}", "signup")
            scratch.engine.deliver()

    return work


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


def timed(job: Callable[[Scratch, int], Work], n: int) -> float:
    scratch = Scratch()
    with scratch.folder, scratch.engine:
        work = job(scratch, n)
        start = time.process_time()
        work()
        return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[job.__name__ for job in USUAL])
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    for job, usual in USUAL.items():
        if job.__name__ in options.jobs:
            n = round(usual * options.scale)
            timed(job, max(4, n // 10))  # to warm up
            times = f"{timed(job, n):6.2f} s, {timed(job, 10 * n):6.2f} s"
            print(f"{times} for {n:,} and {10 * n:,} {job.__doc__}", flush=True)


if __name__ == "__main__":
    main()
