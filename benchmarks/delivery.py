"""Deciding, rendering and sending, beside a plain loop, against one mail server on loopback.

    python delivery.py [--people N]

The plain loop draws a variant at random, renders it with python-liquid, builds an `email.message`
and hands it to smtplib. It logs nothing and signs no link. befit starts from stored profiles and
keeps its durable outbox. Every message is different. Each run has a process of its own.
"""

import argparse
import multiprocessing
import random
import resource
import smtplib
import socket
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from email.message import EmailMessage
from pathlib import Path

SENDER = "Shop <hello@shop.example>"
SUBJECTS = {f"s{i}": f"{{{{ first_name }}}}, {i + 2} new things for you" for i in range(4)}
STORY = "We roast on Mondays and post on Tuesdays, so it reaches you at its best. " * 5
ARTICLES = [(f"Story {i}", f"https://shop.example/stories/{i}?from=mail") for i in range(4)]
GREETING = "Hello {{ first_name | default: 'there' }}, you have {{ points }} points."
HTML = f"<p>{GREETING}</p>\n" + "".join(
    f'<h2>{title}</h2>\n<p>{STORY}</p>\n<p><a href="{url}">Read on</a></p>\n'
    for title, url in ARTICLES
)
TEXT = GREETING + "".join(f"\n\n{title}\n\n{STORY}\n\nRead on ({url})" for title, url in ARTICLES)


def person(i):
    return {"person": f"u{i}", "email": f"u{i}@example.com", "first_name": f"Ann {i}", "points": i}


def sink(port, received, ready):
    from aiosmtpd.controller import Controller

    class Count:
        async def handle_DATA(self, *_):
            received.value += 1
            return "250 OK"

    Controller(Count(), "127.0.0.1", port, server_hostname="sink", ready_timeout=60).start()
    ready.set()
    time.sleep(86_400)


def measured(job):
    """Seconds, seconds of CPU, and the process's peak memory in MB."""
    started, cpu = time.perf_counter(), time.process_time()
    job()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.perf_counter() - started, time.process_time() - cpu, peak


def plain(n, port):
    import liquid

    subjects = [liquid.parse(text) for text in SUBJECTS.values()]
    text, html = liquid.parse(TEXT), liquid.Environment(autoescape=True).from_string(HTML)

    def loop():
        with smtplib.SMTP("127.0.0.1", port, "localhost") as smtp:
            for values in map(person, range(n)):
                mail = EmailMessage()
                mail["From"], mail["To"] = SENDER, values["email"]
                mail["Subject"] = random.choice(subjects).render(values)
                mail.set_content(text.render(values))
                mail.add_alternative(html.render(values), subtype="html")
                smtp.send_message(mail)

    return measured(loop)


def prepare(n, port, where):
    import polars as pl

    import befit

    delivery = {"channel": "mail", "sender": SENDER, "body": HTML, "waves": []}
    spec = {"goal": {"event": "click"}, "components": {"subject": SUBJECTS}, "delivery": delivery}
    server = {"host": "127.0.0.1", "port": port, "security": "none"}
    with befit.open(where) as engine:
        engine.set_channel("mail", {"kind": "smtp", "links": "https://befit.example"} | server)
        engine.apply({"campaigns": {"news": spec, "warm": spec}})
        engine.import_profiles(pl.DataFrame(map(person, range(n))))


def ours(n, where):
    import polars as pl

    import befit

    with befit.open(where) as engine:
        engine.campaign("warm").launch(pl.DataFrame([person(0)]))  # loads the compiled code
        engine.deliver()

        def send():
            engine.campaign("news").launch()
            assert engine.deliver().sent == n

        return measured(send)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, default=12_000)
    n = parser.parse_args().people
    spawn = multiprocessing.get_context("spawn")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    received, ready = spawn.Value("q", 0, lock=False), spawn.Event()
    spawn.Process(target=sink, args=(port, received, ready), daemon=True).start()
    ready.wait()

    def apart(job, *arguments):
        with ProcessPoolExecutor(1, spawn) as pool:
            return pool.submit(job, *arguments).result()

    def show(name, size, wall, cpu, peak):
        rate, each = size / wall, cpu / size * 1e6
        print(f"{name:6}{size:>9,} messages {rate:7,.0f} a second {each:6,.0f} µs CPU each", end="")
        print(f"{peak:6,.0f} MB")
        return wall, cpu

    theirs = show("plain", n, *apart(plain, n, port))
    with tempfile.TemporaryDirectory() as folder:
        for size in n // 2, n:
            where = Path(folder) / f"{size}.db"
            apart(prepare, size, port, where)
            own = show("befit", size, *apart(ours, size, where))
    assert received.value == 2 * n + n // 2 + 2
    print(f"befit is {theirs[0] / own[0]:.2f}x as fast, on {theirs[1] / own[1]:.2f}x less CPU")


if __name__ == "__main__":
    main()
