"""The server's jobs, reports and backtests, each at a usual size and at ten times that.

    python jobs_web.py [routes] [home] [reports] [backtests] [--rows 10000] [--db EMPTY-DATABASE]

While a route works, single decisions are asked for one after another, and the longest is shown.
Linux only: the server's processor time is read from /proc.
"""

import argparse
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from fastapi.testclient import TestClient
from report_speed import Clock
from serving import processor_seconds, running

import befit
from befit.server import keys
from befit.server.app import create_app
from befit.server.console import users
from befit.server.settings import Settings

BATCHES = count()


def people(n: int, attributes: int = 10) -> pl.DataFrame:
    """New ones each time."""
    batch = next(BATCHES)
    rng, kinds = np.random.default_rng(batch), pl.Series(list("abcde"))
    return pl.DataFrame(
        {"person": f"{batch}-" + pl.int_range(n, eager=True).cast(pl.String)}
        | {f"kind{i}": kinds.gather(rng.integers(0, 5, n)) for i in range(attributes // 2)}
        | {f"amount{i}": rng.lognormal(3, 1, n).round(2) for i in range(attributes // 2)}
    )


def campaign_spec(variants: int = 8, metrics: int = 0) -> dict[str, object]:
    return {
        "goal": {"event": "buy", "window": "12h"},
        "holdout": 0.05,
        "metrics": {f"m{i}": {"event": "buy", "window": f"{i + 1}h"} for i in range(metrics)},
        "components": {"subject": {f"s{i}": f"Subject {i}" for i in range(variants)}},
    }


def csv_of(frame: pl.DataFrame) -> dict[str, object]:
    return {"content": frame.write_csv(), "headers": {"Content-Type": "text/csv"}}


def requests(n: int, token: str) -> Iterator[tuple[str, str, str, dict[str, object]]]:
    """(job, method, address, options) for about `n` rows each."""
    listed, shop = people(n), "/v1/campaigns/shop"
    buys = listed.select("person", event=pl.lit("buy"), amount="amount0")
    yield "decide-batch, CSV", "POST", f"{shop}/decide-batch", csv_of(listed)
    rows = people(n // 2).write_json()
    as_json = {"content": rows, "headers": {"Content-Type": "application/json"}}
    yield "decide-batch, half as JSON", "POST", f"{shop}/decide-batch", as_json
    yield "predict", "POST", f"{shop}/predict", csv_of(listed)
    yield "events/batch", "POST", "/v1/events/batch", csv_of(buys)
    yield "profiles/import", "POST", "/v1/profiles/import", csv_of(listed)
    ids = people(n // 10)["person"]
    track = [{"type": "track", "userId": p, "event": "view", "messageId": p} for p in ids]
    yield "Segment, a tenth as track", "POST", "/v1/batch", {"json": {"batch": track}}
    known = [{"type": "identify", "userId": p, "traits": {"tier": "gold"}} for p in ids]
    yield "Segment, a tenth as identify", "POST", "/v1/batch", {"json": {"batch": known}}
    linked = [one | {"anonymousId": f"d{one['userId']}"} for one in track[: n // 100]]
    yield "Segment, a hundredth as logins", "POST", "/v1/batch", {"json": {"batch": linked}}
    flags = {"json": {"context": {"targetingKey": "u1"}}}
    yield "OpenFeature, all flags", "POST", "/ofrep/v1/evaluate/flags", flags
    yield "report", "GET", f"{shop}/report?format=html", {}
    yield "outcomes, CSV", "GET", f"{shop}/outcomes?context=true", {}

    def upload(frame: pl.DataFrame, **fields: str) -> dict[str, object]:
        return {"data": {"token": token, **fields}, "files": {"file": ("a.csv", frame.write_csv())}}

    yield "console, columns", "POST", "/console/upload/list/columns", upload(listed)
    yield "console, list", "POST", "/console/upload/list", upload(people(n), campaign="shop")
    yield "console, export", "POST", "/console/campaigns/shop/export", {"data": {"token": token}}
    columns = {"column.variant": "kind0", "column.outcome": "bought"}
    tested = listed.with_columns(bought=np.random.default_rng(0).random(n) < 0.05)
    yield "console, backtest", "POST", "/console/upload/backtest", upload(tested, **columns)


@contextmanager
def deciding(client: httpx.Client) -> Iterator[list[float]]:
    """How long each single decision of another campaign took meanwhile."""
    done, waits = threading.Event(), []

    def again_and_again() -> None:
        while not waits or not done.wait(0.02):
            start = time.perf_counter()
            answer = client.post("/v1/campaigns/site/decide", json={"person": str(start)})
            waits.append(time.perf_counter() - start if answer.is_success else np.inf)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(again_and_again)
        try:
            yield waits
        finally:
            done.set()
        asking.result()


def routes(n: int, where: str) -> None:
    with befit.open(where) as engine:
        engine.apply({"campaigns": {"shop": campaign_spec(), "site": campaign_spec()}})
        headers = {"Authorization": f"Bearer {keys.create(engine.db, 'jobs', ['admin'])}"}
        secret = users.issue(engine.db, users.ENTER, users.add(engine.db, "jobs", users.ADMIN))
    serve = [sys.executable, "-m", "befit", "--db", where, "serve", "--no-jobs", "--port"]
    with running(serve) as (pid, url):
        client = httpx.Client(
            base_url=url.partition("/v1")[0], headers=headers, timeout=600, trust_env=False
        )
        client.get(f"/sign-in?pass={secret}")
        [token, *_] = re.findall(r'name="token" value="(\w+)"', client.get("/console/account").text)
        for _, method, address, options in requests(1_000, token):  # loads the code
            client.request(method, address, **options)
        for size in n, 10 * n:
            print(f"Routes, with {size:,} rows")
            for job, method, address, options in requests(size, token):
                with deciding(client) as waits:
                    start, before = time.perf_counter(), processor_seconds(pid)
                    answer = client.request(method, address, **options).raise_for_status()
                    took, used = time.perf_counter() - start, processor_seconds(pid) - before
                assert "notice problem" not in answer.text[-2_000:] or job == "report", answer.text
                print(
                    f"  {job:32}{took:6.2f} s ({used:.2f} s of processor); a decision meanwhile: "
                    f"{1e3 * np.median(waits):,.0f} ms, at most {1e3 * max(waits):,.0f} ms"
                )


def timed(work: Callable[[], object]) -> str:
    start, before = time.perf_counter(), time.process_time()
    work()
    return f"{time.perf_counter() - start:.2f} s ({time.process_time() - before:.2f})"


def history(
    engine: befit.Engine, clock: Clock, n: int, days: int, attributes: int, **spec: int
) -> befit.Campaign:
    engine.apply({"campaigns": {"shop": campaign_spec(**spec)}})
    campaign = engine.campaign("shop")
    for day in range(days):
        listed = people(n // days, attributes)
        liked = campaign.decide_batch(listed)["variant"].eq_missing("s0") & (listed["kind0"] == "a")
        luck = np.random.default_rng(day).random(listed.height)
        bought = listed.filter(luck < 0.05 + 0.1 * liked.to_numpy())
        engine.track_batch(bought.select("person", event=pl.lit("buy"), at=clock.now))
        clock.now += timedelta(days=1)
        if day in (2, days // 2):
            campaign.train()
    return campaign


def reports(n: int, folder: Path) -> None:
    usual = {"n": 5 * n, "days": 30, "attributes": 10, "variants": 10, "metrics": 1}
    print(f"Reports on {usual}, and with ten times one of those (seconds of processor)")
    for grown in "", *usual:
        shape, clock = usual | ({grown: 10 * usual[grown]} if grown else {}), Clock()
        with befit.open(folder / f"report-{grown}.db", clock=clock, seed=0) as engine:
            campaign = history(engine, clock, **shape)
            jobs = {
                "first": campaign.report,
                "next": campaign.report,
                "summary": campaign.summary,
                "export": partial(campaign.export, folder / "log.csv"),
                "evaluate": partial(campaign.evaluate, floor=0.05),
            }
            print(f"  {grown:12}" + ", ".join(f"{job} {timed(do)}" for job, do in jobs.items()))


def home(campaigns: int, folder: Path) -> None:
    """The console's first page, with a campaign for each day."""
    clock, listed, buys = Clock(), people(1_000), []
    with befit.open(folder / f"home-{campaigns}.db", clock=clock, seed=0) as engine:
        engine.apply({"campaigns": {f"c{i}": campaign_spec() for i in range(campaigns)}})
        for campaign in engine.campaigns():
            campaign.decide_batch(listed)
            buys.append(listed.head(50).select("person", event=pl.lit("buy"), at=clock.now))
            clock.now += timedelta(days=1)
        engine.track_batch(pl.concat(buys))
        secret = users.issue(engine.db, users.ENTER, users.add(engine.db, "jobs", users.ADMIN))
        with TestClient(create_app(engine, Settings(jobs=False))) as client:
            client.get(f"/sign-in?pass={secret}", follow_redirects=False)
            times = [timed(lambda: client.get("/console").raise_for_status()) for _ in range(2)]
        print(f"The console's first page, with {campaigns} campaigns: {', then '.join(times)}")


def backtests(n: int) -> None:
    usual = {"n": 2 * n, "attributes": 10, "variants": 3}
    print(f"Backtests of {usual}, and with ten times one of those (seconds of processor)")
    for grown in "", *usual:
        shape, rng = usual | ({grown: 10 * usual[grown]} if grown else {}), np.random.default_rng(0)
        sent = rng.integers(0, shape["variants"], shape["n"])
        rows = people(shape["n"], shape["attributes"])
        liked = (sent == 0) & (rows["kind0"] == "a").to_numpy()
        rows = rows.with_columns(sent=sent, bought=rng.random(len(sent)) < 0.05 + 0.1 * liked)
        work = partial(befit.backtest, rows, variant="sent", outcome="bought")
        print(f"  {grown:12}{timed(work)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["routes", "home", "reports", "backtests"])
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--db", help="an empty PostgreSQL database for the routes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "routes" in args.jobs:
            routes(args.rows, args.db or f"{folder}/routes.db")
        if "home" in args.jobs:
            for campaigns in 20, 200:
                home(campaigns, Path(folder))
        if "reports" in args.jobs:
            reports(args.rows, Path(folder))
        if "backtests" in args.jobs:
            backtests(args.rows)


if __name__ == "__main__":
    main()
