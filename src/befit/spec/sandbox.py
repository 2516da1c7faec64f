"""Liquid that stays within bounds of time and memory, whatever a template or its values hold."""

import re
from collections.abc import Callable, Sized
from functools import cache, wraps
from typing import Any

import liquid
from liquid.builtin.expressions.primitive import RangeLiteral
from liquid.exceptions import LiquidError
from liquid.expression import Expression

MAX_TAGS = 5_000
MAX_TURNS = 10_000
MAX_OUTPUT = 2_000_000
_MAX_BITS = 1_000

_OPENING = re.compile(r"\{\{|\{%(?:-?\s*(raw|doc)\s*-?%\})?")
# What these filters make can be the product of their arguments' sizes, so it is checked beforehand.
_GROWTH: dict[str, Callable[..., int]] = {
    "join": lambda items, between="", *_: _size(items) * len(str(between)),
    "replace": lambda text, old="", new="", *_: str(text).count(str(old)) * len(str(new)),
}


def _beyond(limit: str) -> LiquidError:
    return LiquidError(limit, token=None)


def _size(value: Any) -> int:
    return len(value) if isinstance(value, Sized) else 1


def _bounded(name: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    growth = _GROWTH.get(name)

    @wraps(apply)
    def bounded(*arguments: Any, **named: Any) -> Any:
        if not growth or growth(*arguments) <= MAX_OUTPUT:
            made = apply(*arguments, **named)
            is_huge = isinstance(made, int) and made.bit_length() > _MAX_BITS
            if not is_huge and (not isinstance(made, str | list) or len(made) <= MAX_OUTPUT):
                return made
        raise _beyond(f"'{name}' makes too large a value")

    return bounded


class _Range(RangeLiteral):
    __slots__ = ()

    def evaluate(self, context: liquid.RenderContext) -> range:
        numbers = super().evaluate(context)
        if numbers[MAX_TURNS:]:
            raise _beyond(f"a range may have {MAX_TURNS:,} numbers")
        return numbers


class _Context(liquid.RenderContext):
    turns = 0

    def raise_for_loop_limit(self, length: int = 1) -> None:
        """Liquid's own limit is for each nest of loops, however many there are."""
        self.turns += length
        if self.turns > MAX_TURNS:
            raise _beyond(f"its loops may have {MAX_TURNS:,} turns in all")


class _Template(liquid.BoundTemplate):
    context_class = _Context


class _Environment(liquid.Environment):
    template_class = _Template
    local_namespace_limit = output_stream_limit = MAX_OUTPUT


@cache
def environment(html: bool) -> liquid.Environment:
    made = _Environment(autoescape=html)  # it has no loader, so a template cannot include a file
    made.filters = {name: _bounded(name, apply) for name, apply in made.filters.items()}
    return made


def _check_tags(text: str) -> None:
    """Liquid would search the whole rest of the text again for each tag that is left open."""
    at = tags = 0
    while opening := _OPENING.search(text, at):
        ending = rf"\{{%-?\s*end{opening[1]}\s*-?%\}}" if opening[1] else None
        closing = re.compile(ending or (r"\}\}" if opening[0] == "{{" else r"%\}"))
        if not (closed := closing.search(text, opening.end())):
            raise _beyond(f"`{text[opening.start() :]:.30}` is never closed")
        at, tags = closed.end(), tags + 1
        if tags > MAX_TAGS:
            raise _beyond(f"it may have {MAX_TAGS:,} tags")


def parse(text: str, html: bool) -> liquid.BoundTemplate:
    _check_tags(text)
    parsed = environment(html).from_string(text)
    context, nodes = liquid.RenderContext(parsed), list(parsed.nodes)
    expressions: list[Expression] = []
    for node in nodes:
        nodes.extend(node.children(context, include_partials=False))
        expressions.extend(node.expressions())
    for expression in expressions:
        expressions.extend(expression.children())
        if isinstance(expression, RangeLiteral):  # Liquid has no setting for the size of a range
            expression.__class__ = _Range
    return parsed
