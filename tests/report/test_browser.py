"""report.html in a real browser."""

import os
import shutil

import pytest
from handmade import edited
from selenium import webdriver

import martlet as ml

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)
NAME = "</dd><img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(
    not (CHROMIUM and DRIVER),
    reason="needs chromium and chromedriver on PATH (apt: chromium, chromium-driver)",
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    flags = [*FLAGS.split(), "disable-sync", f"user-data-dir={tmp_path_factory.mktemp('profile')}"]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"profile.managed_default_content_settings.javascript": 2})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
        yield browser


def opened(browser, folder, width):
    """The page's text. It must have loaded its pictures and nothing else, and fit the window."""
    browser.set_window_size(width, 800)
    browser.get((folder / "report.html").absolute().as_uri())
    images, root = browser.find_elements("tag name", "img"), browser.find_element("tag name", "html")
    assert images and all(image.get_property("naturalWidth") > 300 for image in images)
    assert all(image.get_dom_attribute("src").startswith("data:") for image in images)
    assert root.get_property("scrollWidth") <= root.get_property("clientWidth")
    assert browser.find_elements("tag name", "script") == browser.get_log("browser") == []
    return root.text


@pytest.mark.parametrize("width", [500, 1200])
def test_a_proof_is_shown_without_scripts(browser, solved, width):
    text = opened(browser, solved.out, width)
    assert text.startswith("proved") and solved.claim in text
    headline, command, picture = (
        browser.find_element("tag name", tag).rect["y"] for tag in ("h1", "pre", "img")
    )
    assert headline < command < picture


def test_a_name_is_shown_as_text(browser, desk):
    (desk / "problem.py").write_text(edited({"[0.01]))": f"[0.01]), names=[{NAME!r}])"}))
    result = ml.simulate("problem.py", "right.onnx", episodes=100, out="run")
    text = opened(browser, result.out, 800)
    assert text.startswith("refuted") and f"0.9 ≤ {NAME} ≤ 1.1" in text
