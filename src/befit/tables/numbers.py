"""Numbers as people write them."""

import polars as pl

_CURRENCY = r"(?:US|[ACR])?\p{Sc}|EUR|USD|GBP|CHF|CAD|AUD|JPY|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč"


def read_numbers(texts: pl.Series, mark: str) -> pl.Series:
    """Floats, with nulls for what is no number when `mark` is the decimal mark."""
    numbers = texts.cast(pl.Float64, strict=False)
    is_plain = numbers.null_count() == texts.null_count() and not (mark == "," and has_mark(texts))
    if not is_plain and texts.str.contains(r"\d").any():
        numbers = _spelt_out(texts, mark)
    return finite(numbers)


def finite(numbers: pl.Series) -> pl.Series:
    infinite = ~numbers.is_finite()
    return numbers.set(infinite, None) if infinite.any() else numbers


def has_mark(texts: pl.Series) -> bool:
    return texts.str.contains("[.,]").any()


def currencies(texts: pl.Series) -> pl.Series:
    """The sign that each has, if any."""
    return texts.str.extract(_CURRENCY, 0)


def _spelt_out(texts: pl.Series, mark: str) -> pl.Series:
    group = r"[,\s'’]" if mark == "." else r"[.\s'’]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if mark == ".":
        whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs
    fraction = rf"(?:[{mark}][0-9]*)?"
    digits = rf"(?:(?:{whole}){fraction}|(?:[0-9]+{fraction}|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?)"
    bare = pl.first().str.normalize("NFKC").str.replace("−", "-", literal=True)
    bare = bare.str.replace(rf"\s*(?:{_CURRENCY})\s*", "")
    text = pl.first()
    size = text.str.replace_all(rf"{group}|[()%]|^[+-]|-$", "").str.replace(",", ".", literal=True)
    sign = pl.when(text.str.contains(r"^[-(]|-$")).then(-1.0).otherwise(1.0)
    size = pl.when(text.str.ends_with("%")).then(size + "e-2").otherwise(size)
    valid = text.str.contains(rf"^(?:[+-]?{digits}(?:\s?%)?|\({digits}\)|{digits}-)$")
    number = pl.when(valid).then(size.cast(pl.Float64, strict=False) * sign)
    return texts.to_frame().select(bare).select(number).to_series()
