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
