"""Reports as plain data, and their text, JSON and HTML."""

from befit.present.document import (
    Bars,
    Block,
    Document,
    Figure,
    Figures,
    Lines,
    Notice,
    Range,
    Ranges,
    Section,
    Shares,
    Table,
    Text,
)

__all__ = [
    "Bars",
    "Block",
    "Document",
    "Figure",
    "Figures",
    "Lines",
    "Notice",
    "Range",
    "Ranges",
    "Section",
    "Shares",
    "Table",
    "Text",
]
