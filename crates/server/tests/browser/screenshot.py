"""Stages a session with a real crash, and takes docs/inspector.png. The model is scripted."""

import tempfile
import threading
import time
from functools import partial
from pathlib import Path

from playwright.sync_api import Page, expect

from harness import Abide, launch
from real_server import ROOT, Beat

MIGRATE = """#!/bin/sh
if [ "$1" = status ]; then echo "0042_invoice_currency: applied, 18,204 rows"; exit; fi
touch started
sleep 600
"""
CONFIG = """rules = [{ action = "allow", tool = "bash", pattern = "./migrate *" }]
retry = { base = "1s" }
"""


def think(seconds: float) -> Beat:
    return partial(time.sleep, seconds)


def furnish(home: Path) -> None:
    files = {
        "migrate": MIGRATE,
        "migrations/0042_invoice_currency.sql": "ALTER TABLE invoice ADD currency char(3);\n",
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "migrate").chmod(0o755)


def stage(abide: Abide, page: Page) -> None:
    def session(name: str, text: str, status: str) -> None:
        abide.prompt(name, text)
        expect(page.locator(f".session.{status}", has_text=name)).to_be_visible(timeout=60_000)

    say = abide.model.say
    for name, text in [
        ("release-notes", "Draft the release notes for 4.2"),
        ("ticket-1187", "Why was order 7731 charged twice?"),
        ("deps-weekly", "Update the dependencies"),
    ]:
        say("Done.")
        session(name, text, "idle")
    abide.model.fail(402)
    session("nightly-report", "Summarize last night’s errors", "failed")
    say(("question", {"question": "Refund in full, or only the shipping?"}))
    session("ticket-1203", "Refund the damaged order", "waiting")

    script = {"path": "migrations/0042_invoice_currency.sql"}
    say(think(0.4), "I’ll read the migration before I run it.", think(0.7), ("read", script))
    abide.model.fail(503)
    say(think(0.5), ("bash", {"command": "./migrate up"}))
    say(
        "A restart cut that command off. I’ll check whether it took effect before I go on.",
        think(0.9),
        ("bash", {"command": "./migrate status"}),
    )
    say(
        "`0042_invoice_currency` was applied **once**, to all 18,204 rows. It is safe to deploy.",
        think(0.8),
        ("bash", {"command": "./deploy billing --env production --wait"}),
    )
    abide.prompt("billing-rollout", "Migrate the invoices, then deploy billing")
    while not (abide.home / "started").exists():
        time.sleep(0.1)
    time.sleep(2)
    abide.kill()
    abide.start()
    page.locator(".session", has_text="billing-rollout").click()
    expect(page.locator(".request")).to_be_visible(timeout=60_000)

    for name, text in [
        ("flaky-test", "Find why checkout_spec is flaky"),
        ("i18n", "Translate the emails"),
    ]:
        say("Looking", threading.Event().wait)
        session(name, text, "running")
    page.locator(".call summary", has_text="status").click()
    expect(page.locator("[aria-disabled]:visible")).to_have_count(0)
    page.mouse.move(0, 0)
    page.evaluate("document.activeElement.blur()")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, launch() as browser:
        furnish(Path(home))
        abide = Abide(Path(home), config=CONFIG)
        try:
            page = browser.new_page(
                viewport={"width": 1360, "height": 860}, device_scale_factor=1.5
            )
            abide.open(page)
            stage(abide, page)
            page.screenshot(path=ROOT / "docs/inspector.png")
        finally:
            abide.close()


if __name__ == "__main__":
    main()
