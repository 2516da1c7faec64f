"""A channel's open connections, and how much it is given at a time."""

import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from befit.clients.sending import SendError
from befit.delivery.channels import Channel
from befit.delivery.composing import Letter
from befit.delivery.transports import Transport, connect
from befit.errors import BefitError

# A crash leaves the fate of one batch unknown, so a batch is what the channel takes in a moment.
BATCH_SECONDS = 0.2
MAX_BATCH = 200
_GIVE_UP_SECONDS = 5  # after this, what is left of a batch is checked afresh before it goes


class Lines:
    def __init__(self, channel: Channel) -> None:
        self._connections, rate = channel.settings.connections, channel.settings.rate
        self._transports = [connect(channel) for _ in range(self._connections)]
        self._pool = ThreadPoolExecutor(self._connections, "befit-send")
        self._largest = MAX_BATCH
        if rate:  # a moment's worth, or one for each connection if a second allows that
            allowed = max(1, rate * BATCH_SECONDS, min(self._connections, rate))
            self._largest = min(MAX_BATCH, int(allowed))
        self.batch = 1  # so that a wrong password is tried once

    def send(self, letters: Sequence[Letter], results: dict[int, BefitError | None]) -> None:
        """Fills `results` for those that were tried, also if it is interrupted."""
        queue, started = deque(letters), time.monotonic()

        def work(transport: Transport) -> None:
            while time.monotonic() - started < _GIVE_UP_SECONDS:
                try:
                    letter = queue.popleft()
                except IndexError:
                    return
                id = letter.message.id
                results[id] = SendError("unknown", "befit failed while sending this.")
                try:
                    transport.send(letter)
                    results[id] = None
                except BefitError as error:
                    results[id] = error
                    if isinstance(error, SendError) and error.fate == "down":
                        queue.clear()

        jobs = [self._pool.submit(work, one) for one in self._transports[: len(letters)]]
        try:
            for job in jobs:
                job.result()
        finally:
            queue.clear()
            wait(jobs)
        pace = len(results) / max(time.monotonic() - started, 1e-6)
        fitting = max(self._connections, int(pace * BATCH_SECONDS))
        self.batch = min(fitting, 4 * self.batch, self._largest)

    def close(self) -> None:
        self._pool.shutdown()
        for transport in self._transports:
            transport.close()
