"""axe-core on every view, in both themes, on a desktop and on a phone."""

from collections.abc import Callable
from pathlib import Path

import pytest
from playwright.sync_api import Page, expect

from harness import PHONE, Abide, bash, button, cards, press, show_tab, until
from real_server import ROOT, TOKEN

AXE = ROOT / "node_modules/axe-core/axe.min.js"
RULES = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]
AUDIT = """async (values) => {
  const options = { runOnly: { type: "tag", values }, resultTypes: ["violations"], preload: false };
  // On a phone the list of sessions is a whole view, and it is navigation.
  const rules = { "landmark-one-main": { enabled: false } };
  const { violations } = await axe.run(document, { ...options, rules });
  return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
}"""
REPLY = "## Plan\n\n1. Read `a.txt`\n2. Fix **it**\n\n| File | Lines |\n|---|--:|\n| a.txt | 3 |\n"


def stage(abide: Abide) -> None:
    """A session with something of every kind, which waits for two approvals."""
    abide.model.fail(401)
    abide.prompt("broken", "Summarize the errors")
    abide.until_status("broken", "failed")
    abide.model.say(REPLY, bash("ls missing"), ("task", {"prompt": "Look around"}))
    abide.model.say("Nothing here")
    edit = {"path": "a.txt", "old": "one\ntwo\n", "new": "one\n2\n"}
    abide.model.say(("edit", edit), bash("rm -r build/cache\n" * 30))
    abide.prompt("s1", "Fix the build")
    until(lambda: len(abide.items("requests")) == 2)
    abide.prompt("s1", "Then run the tests", delivery="queue")
    abide.call("PUT", "sessions/s1/schedules/leap", {"cron": "0 9 29 2 *", "text": "Report"})


@pytest.mark.parametrize(
    "context", [{}, {"viewport": PHONE, "has_touch": True}], ids=["desktop", "phone"], indirect=True
)
def test_every_view_passes_axe(
    start: Callable[..., Abide], page: Page, pytestconfig: pytest.Config
) -> None:
    rules = 'rules = [{ action = "allow", tool = "bash", pattern = "ls *" }]'
    abide = start("--tool", "task", config=rules)
    stage(abide)
    is_phone = page.viewport_size == PHONE
    folder: Path | None = pytestconfig.getoption("screenshots")
    found: list[str] = []

    def audit(view: str) -> None:
        # A button that does not take clicks yet is exempt from the rule on contrast.
        expect(page.locator("[aria-disabled]:visible")).to_have_count(0)
        for theme in ["light", "dark"]:
            page.evaluate("theme => { document.documentElement.style.colorScheme = theme }", theme)
            # Only contrast depends on the theme.
            violations = page.evaluate(AUDIT, RULES if theme == "light" else ["wcag2aa"])
            found.extend(f"{view}, {theme}: {it}" for it in violations)
            if folder:
                device = "phone" if is_phone else "desktop"
                page.screenshot(path=folder / f"{device}-{theme}-{view}.png")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), view

    page.goto(abide.url)
    assert AXE.exists(), "run `npm ci` first"
    page.evaluate(AXE.read_text())
    audit("sign-in")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator(".session")).to_have_count(2)
    audit("list")

    page.locator(".session", has_text="s1").click()
    expect(cards(page)).to_have_count(2)
    page.locator(".call summary").first.click()
    audit("session")
    transcript = page.get_by_label("Transcript").bounding_box()
    assert transcript and transcript["height"] >= 0.25 * PHONE["height"]
    if is_phone:
        press(page, "Details")
    for tab in ["Timeline", "Inbox", "Events", "Tree", "Set-up"]:
        show_tab(page, tab)
        expect(page.get_by_text("Loading…")).to_have_count(0)
        audit(tab.lower())
    press(page, "Set…")
    audit("dialog")
    press(page, "Cancel")
    press(page, "Close the details" if is_phone else "Details")
    expect(page.get_by_role("tablist")).to_be_hidden()

    page.goto(f"{abide.url}/#requests")
    expect(page.get_by_role("link", name="s1", exact=True)).to_have_count(2)
    audit("requests")
    page.goto(f"{abide.url}/#/broken")
    expect(button(page, "Retry")).to_be_visible()
    abide.kill()
    expect(page.locator(".status")).to_have_text("Unknown")
    audit("offline")
    assert found == []
