"""Headless Chromium, for the tests of pages."""

import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """For one module at a time, since Playwright keeps an event loop running in the tests' thread."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with playwright.chromium.launch(executable_path=program, args=flags) as chromium:
            yield chromium


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        yield context.new_page()
