"""Drives the inspector in headless Chromium. `run` in this folder runs it."""

import threading
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect

from harness import Abide, chromium
from real_server import TOKEN

# Only a test that is failing waits this long.
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script> [a](//a.invalid)'


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def abide(tmp_path: Path) -> Iterator[Abide]:
    abide = Abide(tmp_path)
    yield abide
    abide.kill()


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails the test on an uncaught error, or on anything that the page's policy had to block."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(60_000)
    faults: list[object] = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: faults.append(line) if "Policy" in line.text else None)
    yield page
    page.close()
    assert faults == []


def send(page: Page, text: str, keys: str = "Enter") -> None:
    draft = page.get_by_label("Prompt", exact=True)
    draft.fill(text)
    draft.press(keys)
    expect(draft).to_have_value("")


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def answers(page: Page) -> Locator:
    return page.locator(".assistant > .prose")


def test_sign_in_create_and_prompt_by_keyboard(abide: Abide, page: Page) -> None:
    abide.open(page, token="wrong")
    expect(page.get_by_text("does not accept that token")).to_be_visible()
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="No sessions yet")).to_be_visible()

    page.keyboard.type("ns1\n")
    expect(page.get_by_text("No messages yet")).to_be_visible()
    rest = threading.Event()
    abide.model.say("Hello, ", rest.wait, "wörld")
    page.keyboard.type("Greet me\n")
    expect(answers(page)).to_have_text(["Hello,"])
    expect(page.locator(".status")).to_have_text("Running")
    rest.set()
    expect(answers(page)).to_have_text(["Hello, wörld"])
    expect(page.locator(".session.idle")).to_contain_text("Greet me")

    page.keyboard.press("Escape")
    page.keyboard.press("3")
    expect(page.locator(".event code").last).to_have_text("turn.ended")


def test_approve_deny_and_answer(abide: Abide, page: Page) -> None:
    abide.model.say(("bash", {"command": "echo ran > allowed # \u202e"}))
    abide.model.say(("bash", {"command": "echo ran > denied"}))
    abide.model.say(("question", {"question": "Which colour?", "options": ["Red", "Blue"]}))
    abide.model.say("Blue it is")
    abide.prompt("s1", "Go")
    abide.open(page, "s1")

    expect(page.locator(".request")).to_contain_text("echo ran > allowed # ‹U+202E›")
    press(page, "Allow once")
    expect(page.locator(".request")).to_contain_text("denied")
    press(page, "Deny")
    press(page, "Blue")
    expect(answers(page)).to_have_text(["Blue it is"])
    assert (abide.home / "allowed").exists()
    assert not (abide.home / "denied").exists()


def test_steer_queue_cancel_and_interrupt(abide: Abide, page: Page) -> None:
    abide.model.say("Thinking", threading.Event().wait)
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    expect(page.get_by_role("button", name="Steer")).to_be_visible()
    send(page, "Later", "Alt+Enter")
    send(page, "Be brief")
    page.get_by_role("tab", name="Inbox").click()
    expect(page.locator(".pending b")).to_have_text(["Queued", "Steers the next step"])
    page.locator(".pending button").first.click()
    expect(page.locator(".pending p")).to_have_text(["Be brief"])

    press(page, "Interrupt")
    expect(page.locator(".status")).to_have_text("Idle")
    abide.model.say("Brief")
    press(page, "Resume")
    expect(answers(page)).to_have_text(["Thinking", "Brief"])


def test_it_reconnects_after_kill_9_and_shows_each_event_once(abide: Abide, page: Page) -> None:
    abide.model.say("Before")
    abide.model.say("Cut off", threading.Event().wait)
    abide.model.say("After")
    abide.prompt("s1", "One")
    abide.open(page, "s1")
    expect(answers(page)).to_have_text(["Before"])
    send(page, "Two")
    expect(answers(page)).to_have_text(["Before", "Cut off"])

    abide.kill()
    expect(page.locator("#link")).to_have_text("Reconnecting…")
    abide.start()
    expect(answers(page)).to_have_text(["Before", "After"])
    expect(page.locator("#link")).to_have_text("Live")
    expect(page.locator(".banner.crash")).to_be_visible()
    expect(page.locator(".entry b")).to_contain_text(["Crash", "Recovered", "Turn completed"])
    page.get_by_role("tab", name="Events").click()
    head = abide.call("GET", "sessions/s1")["head"]
    expect(page.locator(".event .seq")).to_have_text([str(seq) for seq in range(head + 1)])


def test_markup_stays_text(abide: Abide, page: Page) -> None:
    (abide.home / "page.html").write_text(MARKUP)
    abide.model.say(MARKUP, ("read", {"path": "page.html"}), ("bash", {"command": MARKUP}))
    abide.prompt("s1", MARKUP)
    abide.open(page, "s1")
    page.locator(".call summary").first.click()
    for place in [".user", ".prose", ".call .content", ".request", ".panel"]:
        expect(page.locator(place).first).to_contain_text(MARKUP)
    for title in [".heading", ".session"]:
        expect(page.locator(title)).to_contain_text("<img src=x")
    expect(page.locator("#app img, #app script, .messages a")).to_have_count(0)
    assert page.evaluate("window.hacked") is None


def test_errors_are_explained(abide: Abide, page: Page) -> None:
    abide.open(page, "missing")
    expect(page.get_by_role("heading", name="There is no such session")).to_be_visible()
    abide.model.fail(401)
    abide.prompt("s1", "Go")
    page.locator(".session.failed").click()
    expect(page.locator(".dock .banner")).to_contain_text("The last prompt failed")
    abide.call("DELETE", "sessions/s1")
    expect(page.get_by_role("heading", name="There is no such session")).to_be_visible()


def test_ten_thousand_messages_are_a_sliding_window(abide: Abide, page: Page) -> None:
    abide.import_long_session("long", 10_000)
    abide.open(page, "long")
    expect(page.get_by_text("Answer 5000")).to_be_in_viewport()
    scroller = page.get_by_label("Transcript")
    for first in range(4976, 4776, -25):
        expect(page.locator(".user p").first).to_have_text(f"Question {first}")
        scroller.evaluate("node => node.scrollTop = 0")
        expect(page.locator(".user p").first).to_have_text(f"Question {first - 25}")
        # Older messages have come in above, and the reader's place has not moved.
        expect(scroller.get_by_text(f"Question {first}")).to_be_in_viewport()
    expect(page.locator(".message")).to_have_count(200)
    press(page, "Latest")
    expect(page.get_by_text("Answer 5000")).to_be_in_viewport()
