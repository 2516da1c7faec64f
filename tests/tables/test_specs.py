import pytest

from befit import BefitError
from befit.tables.specs import read_spec


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.toml", '[a]\r\nb = """Grüße\r\n€5"""\r\n'), ("a.JSON", '{"a":\r\n{"b": "Grüße\\n€5"}}')],
)
def test_every_saved_form_reads_alike(saved, name, text, encoding):
    assert read_spec(saved(text, name, encoding)) == {"a": {"b": "Grüße\n€5"}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "[a]\nb = “Hi”\n", "a.toml, line 2: `b = “Hi”`.*straight quotes"),
        ("a.toml", '[a]\n\nb\u00a0= "Hi"\n', "line 3.*non-breaking space"),
        ("a.toml", 'image = "C:\\Users\\sun.png"', "line 1.*backslash"),
        ("a.json", '{\n"a": “Hi”}', "line 2.*straight quotes"),
        ("a.json", '{"a": 1,\n"a": 2}', "'a' twice.*lines 1, 2"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.toml", "a = " + "[" * 100_000, "nested"),
        ("a.toml", "a." * 50 + "a = 1", "nested"),
        ("a.toml", "\n", "is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_spec_names_the_line_and_the_cause(saved, name, text, message):
    with pytest.raises(BefitError, match=message):
        read_spec(saved(text, name))
