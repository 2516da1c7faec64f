"""Reads a spec file."""

import json
import tomllib
from pathlib import Path
from typing import Any

from befit.errors import BefitError

MAX_SPEC_BYTES = 8 * 1024 * 1024


def read_spec(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_SPEC_BYTES:
            raise BefitError(f"{path} is larger than a spec may be (8 MB).")
        text = path.read_text("utf-8-sig")
        return json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except (OSError, ValueError) as error:
        raise BefitError(f"{path} cannot be read as a spec: {error}") from None
