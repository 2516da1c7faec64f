"""Times every feature at a usual size and at ten times that, to show what outgrows its job.

    python -m jobs [GROUP ...] [--scale 1]

A group is a generator. It sets the scene for a size, and yields each job with its title.
"""

from collections.abc import Callable, Iterable, Iterator

Jobs = Iterator[tuple[str, Callable[[], object]]]

SINGLES = 100


def each(call: Callable[[str], object], people: Iterable[str]) -> Callable[[], object]:
    return lambda: [call(person) for person in people]
