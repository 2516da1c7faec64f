"""The service that a good engineer would write instead: FastAPI, MABWiser's LinUCB, and a SQLite
log that is synced before each reply, with concurrent requests sharing a commit.

It retrains in another process, as befit does. Unlike befit it has no keys, does not look for an
earlier decision, and logs no probability.

    python baseline_service.py FILE PORT
"""

import asyncio
import json
import sqlite3
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
import uvicorn
from fastapi import FastAPI
from mabwiser.mab import MAB, LearningPolicy
from pydantic import BaseModel
from speed import encode, encode_one

INSERT = "INSERT INTO sends (person, variant, context, at) VALUES (?, ?, ?, ?)"


def connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    db.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-65536;"
        "CREATE TABLE IF NOT EXISTS sends (person TEXT, variant INT, context TEXT, at REAL);"
        "CREATE TABLE IF NOT EXISTS buys (person TEXT PRIMARY KEY);"
    )
    return db


def fit(path: str) -> MAB:
    query = "SELECT variant, context, buys.person NOTNULL FROM sends LEFT JOIN buys USING (person)"
    variant, context, bought = zip(*connect(path).execute(query), strict=True)
    mab = MAB(sorted(set(variant)), LearningPolicy.LinUCB(alpha=0.2, l2_lambda=100.0))
    people = pl.read_ndjson("\n".join(context).encode())
    mab.fit(np.array(variant), np.array(bought), encode(people))
    return mab


class Question(BaseModel):
    person: str
    context: dict


class Answer(BaseModel):
    variant: int


class Log:
    def __init__(self, path: str) -> None:
        self.db, self.thread = connect(path), ThreadPoolExecutor(1)
        self.waiting, self.task = [], None

    def add(self, row: tuple) -> asyncio.Future:
        self.waiting.append((row, stored := asyncio.get_running_loop().create_future()))
        if self.task is None or self.task.done():
            self.task = asyncio.create_task(self.drain())
        return stored

    async def drain(self) -> None:
        while self.waiting:
            group, self.waiting = self.waiting, []
            await asyncio.wrap_future(self.thread.submit(self.commit, [row for row, _ in group]))
            for _, stored in group:
                stored.set_result(None)

    def commit(self, rows: list[tuple]) -> None:
        with self.db:
            self.db.executemany(INSERT, rows)


def service(path: str) -> FastAPI:
    app, log, trainer = FastAPI(), Log(path), ProcessPoolExecutor(1, get_context("spawn"))
    app.state.model = fit(path)

    @app.post("/v1/campaigns/{name}/decide")
    async def decide(name: str, body: Question) -> Answer:
        variant = app.state.model.predict(np.array([encode_one(body.context)]))
        await log.add((body.person, variant, json.dumps(body.context), time.time()))
        return Answer(variant=variant)

    @app.post("/v1/campaigns/{name}/train")
    async def train(name: str) -> None:
        app.state.model = await asyncio.wrap_future(trainer.submit(fit, path))

    app.router.on_shutdown.append(trainer.shutdown)
    return app


if __name__ == "__main__":
    uvicorn.run(service(sys.argv[1]), port=int(sys.argv[2]), log_level="error", access_log=False)
