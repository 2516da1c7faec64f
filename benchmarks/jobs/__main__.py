import argparse
import time

from ours import Scratch

import jobs
from jobs import content, delivery, offers, people, reports

USUAL = people.USUAL | offers.USUAL | delivery.USUAL | content.USUAL | reports.USUAL


def timed(group, size: int) -> dict[str, float]:
    scratch, times = Scratch(), {}
    with scratch.folder, scratch.engine:
        for title, job in group(scratch, size):
            start = time.perf_counter()
            job()
            times[title] = time.perf_counter() - start
    return times


def main() -> None:
    groups = {group.__name__: group for group in USUAL}
    parser = argparse.ArgumentParser(description=jobs.__doc__)
    parser.add_argument("groups", nargs="*", default=list(groups), help=", ".join(groups))
    parser.add_argument("--scale", type=float, default=1)
    asked = parser.parse_args()
    for group in map(groups.__getitem__, asked.groups):
        size = round(USUAL[group] * asked.scale)
        timed(group, max(4, size // 10))  # loads the code
        usual, large = timed(group, size), timed(group, 10 * size)
        print(f"{group.__name__}: {size:,} and {10 * size:,} {group.__doc__}")
        for title, seconds in usual.items():
            growth = large[title] / seconds
            print(f"  {title:48}{seconds:8.3f} s{large[title]:8.3f} s{growth:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
