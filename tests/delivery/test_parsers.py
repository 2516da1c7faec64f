from contextlib import suppress

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from mailing import mailed

from befit import BefitError, NotFoundError
from befit.delivery.links import CLICK, OPEN, Signer

quick = settings(
    max_examples=60, derandomize=True, deadline=None, suppress_health_check=HealthCheck
)
PIECES = [
    *("<p>", "</p>", "<a href=", "<a href='https://a.example/?x=1&y=2'>", "</a>", "<style>", "<"),
    *("<!--", "-->", "<![", "<![if mso]>", "]>", "<img alt=", ">", "'", '"', "&#", "&amp;", "\n"),
    *("{{ name }}", "{% if name %}", "{% endif %}", "{% if name %}x{% endif %}", "\ufdd60\ufdd7"),
    *("https://a.example/", " ", "é", "<body>", "</body>", "9" * 5000),
    *("{% raw %}{{ <b>{% endraw %}", "{{ subject }}"),
]


@quick
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=10).map("".join))
@example("<p><![x]></p>")
@example("<p>\ufdd60\ufdd7</p>")
@example(f"<a href='https://a.example/&#{'9' * 5000};'>&#{'9' * 5000};</a>")
def test_any_body_is_refused_or_keeps_a_persons_values_as_text(lite, lite_folder, body):
    with suppress(BefitError):
        email = mailed(lite, body=body).preview(context={"name": "<script>\ufdd0"})["email"]
        assert "<script>" not in email["html"]
        assert not any("\ufdd0" <= letter <= "\ufdd7" for letter in email["html"] + email["text"])


def test_what_is_raw_stays_text(lite, lite_folder):
    body = "{% raw %}" + "{{ <" * 20_000 + "{% endraw %} & {{ name }}"
    email = mailed(lite, body=body).preview(context={"name": "Ann"})["email"]
    assert "{{ &lt;" * 20_000 + " &amp; Ann" in email["html"]


@pytest.mark.parametrize("unclosed", ["<!--", "<style>", "<a "])
def test_html_that_would_hide_the_unsubscribe_link_is_refused(lite, lite_folder, unclosed):
    with pytest.raises(BefitError, match="never ends"):
        mailed(lite, body="<body><p>Hi</p></body>" + unclosed * 50_000)


@pytest.mark.parametrize("last", ["", "x" * 10_000])
def test_components_cannot_multiply_each_other_without_end(lite, lite_folder, last):
    chain = {f"c{i}": {"a": f"{{{{ c{i + 1} }}}}" * 20} for i in range(10)}
    components = {"subject": {"a": "{{ c0 }}"}, "c10": {"a": last}} | chain
    with pytest.raises(BefitError, match="may include components"):
        mailed(lite, spec={"components": components})


def test_a_template_in_data_cannot_hold_befits_own_marks(lite, lite_folder):
    look = {"a": {"data": {"subject": "Hi", "body": "<p>\ufdd69\ufdd7</p>"}}}
    assert (
        "<p>9</p>" in mailed(lite, spec={"components": {"look": look}}).preview()["email"]["html"]
    )


@quick
@given(st.text(), st.text(), st.integers(0, 24))
def test_only_a_token_as_it_was_signed_is_read(lite, url, noise, place):
    signer = Signer(lite.db)
    token = signer.write(CLICK, f"7 d1 {url}")
    assert signer.read(CLICK, token) == (7, "d1", url)
    changed = f"{token[:place]}AAAA{token[place:]}"
    for kind, wrong in (OPEN, token), (CLICK, noise), (CLICK, changed), (CLICK, token[:-2]):
        with pytest.raises(NotFoundError):
            signer.read(kind, wrong)
