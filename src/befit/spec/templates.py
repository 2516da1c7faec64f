"""Liquid templates, rendered with a person's context."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from befit.errors import BefitError
from befit.spec.values import AS_WRITTEN, attribute_name

MAX_TEMPLATE_LENGTH = 500_000


class Template:
    """With `html`, a person's values are escaped. `attributes` are those that it reads."""

    def __init__(self, text: str, html: bool = False) -> None:
        if len(text) > MAX_TEMPLATE_LENGTH:
            raise BefitError(f"A text may have {MAX_TEMPLATE_LENGTH:,} characters.")
        self.text = text
        self.is_fixed = "{{" not in text and "{%" not in text
        self._names: dict[str, str] = {}
        if not self.is_fixed:
            from liquid.exceptions import LiquidError

            from befit.spec import sandbox

            try:
                self._parsed = sandbox.parse(text, html)
                self._names = {n: attribute_name(n) for n in self._parsed.global_variables()}
                for used in self._parsed.analyze().filters:
                    if used not in sandbox.environment(html).filters:
                        raise BefitError(f"The template `{text:.80}` has no filter '{used}'.")
            except LiquidError as error:
                raise BefitError(f"The template `{text:.80}` is wrong: {error.message}.") from None
            except RecursionError:
                raise BefitError(f"The template `{text:.80}` is nested too deeply.") from None
        self.attributes = sorted(set(self._names.values()))
        self.columns = [name + end for name in self.attributes for end in ("", AS_WRITTEN)]

    def render(self, context: Mapping[str, Any]) -> str:
        if self.is_fixed:
            return self.text
        values = {written: _shown(context, name) for written, name in self._names.items()}
        try:
            return self._parsed.render(values)
        except Exception as error:  # filters raise whatever their arguments provoke
            cause = getattr(error, "message", error)
            raise BefitError(f"The template `{self.text:.80}` failed: {cause}.") from None


@lru_cache(maxsize=4096)
def template(text: str, html: bool = False) -> Template:
    return Template(text, html)


class _Written(float):
    """A number that prints as it was written."""

    text: str

    def __str__(self) -> str:
        return self.text


def _shown(context: Mapping[str, Any], name: str) -> Any:
    value = context.get(name)
    if isinstance(value, int | float) and (text := context.get(name + AS_WRITTEN)):
        value = _Written(value)
        value.text = text
    elif isinstance(value, float):
        # A column with gaps turns 3 into 3.0 and the gaps into NaN; neither should reach a reader.
        return None if value != value else int(value) if value.is_integer() else value
    return value
