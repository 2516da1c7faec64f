"""What any report is made of. Every string is plain text: the renderers escape it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import date
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["lead", "plain", "aside"] = "plain"


@dataclass(frozen=True)
class Notice:
    """`code` is stable, for programs."""

    code: str
    text: str
    level: Literal["problem", "warning", "info"] = "warning"


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Figures:
    """A row of headline numbers."""

    figures: Sequence[Figure]


@dataclass(frozen=True)
class Table:
    """The first `labels` columns hold words, and the others numbers, already formatted."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


@dataclass(frozen=True)
class Lines:
    """Each series has a value, or None, for each of `x`. With `percent`, 0.1 shows as 10%."""

    title: str
    x: Sequence[str]
    series: Mapping[str, Sequence[float | None]]
    percent: bool = False


@dataclass(frozen=True)
class Shares:
    """Stacked columns: for each of `x`, the series add up to 1."""

    title: str
    x: Sequence[str]
    series: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Bars:
    """Values that are not negative."""

    title: str
    values: Mapping[str, float]
    percent: bool = False


@dataclass(frozen=True)
class Range:
    label: str
    value: float
    low: float
    high: float
    text: str


@dataclass(frozen=True)
class Ranges:
    """Finite estimates with their intervals, against a line at zero."""

    title: str
    ranges: Sequence[Range]


Block = Text | Notice | Figures | Table | Lines | Shares | Bars | Ranges


@dataclass(frozen=True)
class Section:
    """`data` holds the numbers behind the blocks, and goes into the top level of `to_dict`."""

    title: str
    blocks: Sequence[Block]
    data: Mapping[str, Any] = field(default_factory=dict)
    folded: bool = False  # closed at first, in a page


@dataclass(frozen=True, repr=False)
class Document:
    title: str
    subtitle: str
    sections: Sequence[Section]
    data: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data: the named numbers, and under `sections` what people read."""
        named = dict(self.data)
        for section in self.sections:
            named |= section.data
        sections = [
            {
                "title": section.title,
                "blocks": [{"kind": kind_of(block), **plain(block)} for block in section.blocks],
            }
            for section in self.sections
        ]
        return {**plain(named), "sections": sections}

    def to_html(self) -> str:
        """A self-contained page."""
        from befit.present import html

        return html.page(self)

    def _repr_html_(self) -> str:
        from befit.present import html

        return f"<style>{html.stylesheet()}</style>{html.fragment(self)}"

    def __repr__(self) -> str:
        from befit.present import text

        return text.render(self)


def kind_of(block: Block) -> str:
    return type(block).__name__.lower()


def plain(value: Any) -> Any:
    """As JSON can hold it: a number that is not finite becomes None."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return {part.name: plain(getattr(value, part.name)) for part in fields(value)}
    return value.isoformat() if isinstance(value, date) else value
