"""Opens a file as text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from befit.errors import BefitError

# In order of trust. Given every encoding to choose from, the library misjudges short Western text.
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be"]
# What other alphabets, and damaged UTF-8, look like to Windows-1252.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}|[\xc2\xc3][\x80-\xbf]")


@contextmanager
def open_text(path: Path, name: str) -> Iterator[TextIO]:
    """Every kind of line end reads as a line feed."""
    try:
        with path.open(encoding=_encoding(_sample(path))) as file:
            yield file
    except UnicodeError:
        raise BefitError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252 throughout. "
            "Save it again as UTF-8."
        ) from None


def _is_wide(sample: bytes) -> bool:
    return sample.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in sample[:4]


def _sample(path: Path) -> bytes:
    """The first stretch that says anything about the encoding."""
    with path.open("rb") as file:
        if _is_wide(start := file.read(64)):
            return start
        file.seek(0)
        while (block := file.read(1 << 16)) and block.isascii():
            pass
        return block + file.readline(1 << 20)


def _encoding(sample: bytes) -> str:
    if not sample:
        return "utf_8"
    from charset_normalizer import from_bytes

    known = _WIDE if _is_wide(sample) else _NARROW
    matches = from_bytes(sample, cp_isolation=known, threshold=100, preemptive_behaviour=False)
    found = [match.encoding for match in matches]
    if not found or (found == ["cp1252"] and _NOT_WESTERN.search(sample)):
        raise UnicodeError
    return "utf_8_sig" if "utf_8" in found else found[0]
