"""Driving the review page in Chromium. Each screen is saved in the folder TWISARD_SCREENSHOTS, if set."""

import os
from pathlib import Path

from playwright.sync_api import expect

NARROW = {"width": 360, "height": 740}

expect.set_options(timeout=120_000)  # Kernels may have to be compiled, beside other tests.


def look(page, name, settled=True):
    """Check that nothing sticks out sideways, on a wide screen and a narrow one."""
    if settled:
        expect(page.locator(".busy")).to_have_count(0)
    for suffix, size in (("-narrow", NARROW), ("", page.viewport_size)):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        if folder := os.environ.get("TWISARD_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}{suffix}.png"))


def visit(page, server, view=""):
    page.goto(f"http://127.0.0.1:{server.port}/{f'?token={server.token}' if server.token else ''}{view}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def name_it(page, name):
    page.get_by_label("Name a new class").fill(name)
    press(page, "Learn…")
    expect(page.get_by_role("button", name="Learn and save")).to_be_visible()


def undo(page):
    page.get_by_role("button", name="Undo…").first.click()
    press(page, "Undo")
    expect(page.locator("#notice")).to_contain_text("Undone.")
