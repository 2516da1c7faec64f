"""Reads a spec file."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from befit.errors import BefitError
from befit.tables.decoding import open_text

MAX_SPEC_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 32

_HINTS = {  # what word processors and Windows leave in a line
    "[“”„‘’]": 'Use straight quotes (") around text, not curly ones.',
    "[\u00a0\u200b\u202f]": "It has an invisible or non-breaking space; type the spaces again.",
    r'"[^"]*\\[^"\\nt]': "Write a backslash twice, or use / in a path.",
}


def read_spec(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_SPEC_BYTES:
            raise BefitError(f"{path} is larger than a spec may be (8 MB).")
        with open_text(path, str(path)) as file:
            text = file.read(MAX_SPEC_BYTES)
    except OSError as error:
        raise BefitError(f"{path} cannot be opened: {error.strerror}.") from None
    except ValueError:
        raise BefitError(f"{str(path)!r} is not the name of a file.") from None
    if not text.strip():
        raise BefitError(f"{path} is empty.")
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        spec = json.loads(text, object_pairs_hook=_once_each) if is_json else tomllib.loads(text)
        _check_depth(spec, MAX_DEPTH)
    except RecursionError:
        raise BefitError(f"{path} is nested more than {MAX_DEPTH} levels deep.") from None
    except KeyError as error:
        key = error.args[0]
        written = re.escape(json.dumps(key, ensure_ascii=False))
        lines = [text.count("\n", 0, at.start()) + 1 for at in re.finditer(rf"{written}\s*:", text)]
        raise BefitError(
            f"{path} has the key '{key}' twice in one object (see lines "
            f"{', '.join(map(str, lines[:10]))}). Rename or delete one."
        ) from None
    except ValueError as error:
        raise _syntax_error(path, text, "JSON" if is_json else "TOML", str(error)) from None
    return spec


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise KeyError(key)
        found[key] = value
    return found


def _check_depth(value: Any, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for inner in value.values() if isinstance(value, dict) else value:
            _check_depth(inner, levels - 1)


def _syntax_error(path: Path, text: str, language: str, problem: str) -> BefitError:
    lines = text.rstrip("\n").split("\n")
    found = re.search(r"line (\d+)", problem)
    number = min(int(found[1]), len(lines)) if found else len(lines)
    line = lines[number - 1].strip(" \t")
    hint = next((f" {hint}" for sign, hint in _HINTS.items() if re.search(sign, line)), "")
    problem = re.split(r" \(at |: line ", problem)[0]
    return BefitError(f"{path}, line {number}: `{line:.120}` is not {language}: {problem}.{hint}")
