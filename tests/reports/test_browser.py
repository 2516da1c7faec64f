import shutil

import pytest

from helpers import campaign, people, play_day

pytestmark = pytest.mark.browser


def test_the_page_fits_a_phone_and_a_laptop_and_is_accessible(lite, clock, tmp_path):
    from axe_playwright_python.sync_playwright import Axe
    from playwright.sync_api import sync_playwright

    made = campaign(lite, ["a", "b", "long" * 20], holdout=0.1, policy={"model": "beta"})
    for day in range(2):
        play_day(lite, clock, made, people(3000, f"{day}-"), seed=day)
    path = tmp_path / "report.html"
    path.write_text(made.report().to_html(), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for width in (360, 1200):
            page, errors = browser.new_page(viewport={"width": width, "height": 800}), []
            page.on("console", errors.append)
            page.goto(path.as_uri())
            assert not errors
            assert page.evaluate("document.documentElement.scrollWidth") == width
            page.click("summary")
            assert not [found["id"] for found in Axe().run(page).response["violations"]]
