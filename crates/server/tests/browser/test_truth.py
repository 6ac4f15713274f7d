"""What the page says is so."""

import re
import threading
from collections.abc import Callable

from playwright.sync_api import BrowserContext, Page, expect

from harness import PHONE, Abide, answers, bash, button, press, send

ALLOW_BASH = ("--allow", "bash")


def test_twenty_tabs_all_stay_live(abide: Abide, context: BrowserContext) -> None:
    abide.model.say("One")
    abide.prompt("s1", "Go")
    tabs = [context.new_page() for _ in range(20)]
    for tab in tabs:
        tab.set_viewport_size(PHONE)
        abide.open(tab, "s1")
    rest = threading.Event()
    abide.model.say("Tw", rest.wait, "o")
    # The tab that is in use gets a stream, and so the text as it is written.
    with tabs[0].expect_response(re.compile("/events")):
        tabs[0].get_by_text("One", exact=True).click()
    send(tabs[0], "Again")
    expect(answers(tabs[0])).to_have_text(["One", "Tw"])
    rest.set()
    for tab in tabs:
        expect(answers(tab)).to_have_text(["One", "Two"])
        expect(tab.locator("#link")).to_have_text("Live")


def test_a_hidden_tab_is_not_live_until_it_has_caught_up(abide: Abide, page: Page) -> None:
    def set_hidden(hidden: bool) -> None:
        # A browser that is being driven counts every tab as visible.
        script = """(value) => {
          Object.defineProperty(document, "hidden", { value, configurable: true });
          document.dispatchEvent(new Event("visibilitychange"));
        }"""
        page.evaluate(script, hidden)

    abide.model.say("One")
    abide.model.say("Two")
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    expect(answers(page)).to_have_text(["One"])
    set_hidden(True)
    expect(page.locator("#link")).to_have_text("Connecting…")
    abide.prompt("s1", "Again")
    set_hidden(False)
    expect(answers(page)).to_have_text(["One", "Two"])
    expect(page.locator("#link")).to_have_text("Live")


def test_a_server_that_hangs_is_not_live(abide: Abide, page: Page) -> None:
    abide.prompt("s1", "Go", resume=False)
    # Timers of several seconds run five times as fast.
    page.add_init_script(
        "const set = setTimeout; setTimeout = (f, ms) => set(f, ms >= 10_000 ? ms / 5 : ms)"
    )
    abide.open(page, "s1")
    expect(page.locator("#link")).to_have_text("Live")
    abide.link.swallows_requests = "/v1/"
    send(page, "Hello")
    expect(page.locator("#offline")).to_contain_text("The server does not answer")
    expect(page.locator("#link")).to_have_text("Reconnecting…")
    abide.model.say("Hi")
    abide.link.swallows_requests = None
    expect(answers(page)).to_have_text(["Hi"])
    expect(page.locator("#link")).to_have_text("Live")
    assert abide.prompts("s1") == ["Go", "Hello"]


def test_a_phone_shows_a_dead_server_and_then_recovers(abide: Abide, page: Page) -> None:
    abide.prompt("other", "Another", resume=False)
    abide.model.say("Thinking", threading.Event().wait)
    abide.prompt("s1", "Go")
    page.set_viewport_size(PHONE)
    abide.open(page, "s1")
    expect(page.locator(".status")).to_have_text("Running")
    abide.kill()
    expect(page.locator(".status")).to_have_text("Unknown")
    expect(page.get_by_text("This is how things were at")).to_be_in_viewport()

    page.get_by_label("All sessions").click()
    page.locator(".session", has_text="other").click()
    expect(page.get_by_role("heading", name="cannot be shown yet")).to_be_visible()
    abide.start()
    expect(page.locator(".unsent p")).to_have_text("Another")
    expect(page.locator(".unsent")).to_be_visible()
    expect(page.locator("#offline")).to_be_empty()


def test_a_crash_is_shown_as_one_at_its_own_time(start: Callable[..., Abide], page: Page) -> None:
    abide = start(*ALLOW_BASH, config="limits.max_recoveries = 0")
    abide.model.say(bash("echo copied 3 of 9; sleep 600"))
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    expect(page.locator(".progress")).to_have_text("copied 3 of 9")
    expect(page.locator(".call .state")).to_have_text("running")
    abide.kill()
    abide.start()
    expect(page.locator(".status")).to_have_text("Parked")
    expect(page.locator(".call .state")).to_have_text("cut off")
    expect(page.locator(".icon-spin")).to_have_count(0)

    abide.model.say("Recovered")
    press(page, "Resume")
    expect(page.locator(".call .state")).to_have_text("outcome unknown")
    expect(answers(page)).to_have_text(["Recovered"])
    log = abide.items("sessions/s1/log")
    parked = next(index for index, event in enumerate(log) if ".parked." in event["type"])
    stamp = page.evaluate("time => new Date(time).toLocaleString()", log[parked - 1]["time"])
    crash = page.locator(".entry", has_text="Crash")
    expect(crash.locator("time")).to_have_attribute("title", stamp)
    expect(page.locator(".entry b")).to_contain_text(["Crash", "Parked", "Resumed", "Recovered"])


def test_a_command_that_fails_does_not_look_like_a_success(
    start: Callable[..., Abide], page: Page
) -> None:
    abide = start(*ALLOW_BASH)
    abide.model.say(bash("echo '[exit code 7]'"), bash("exit 1"))
    abide.model.say("Done")
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    expect(answers(page)).to_have_text(["Done"])
    expect(page.locator(".call .state")).to_have_text(["", "exit code 1"])
    for calls in [".call", ".entry.nested"]:
        expect(page.locator(calls)).to_have_class([re.compile("good"), re.compile("bad")])


def test_a_spent_budget_is_raised_and_not_resumed(abide: Abide, page: Page) -> None:
    abide.call("POST", "sessions", {"id": "s1", "budget": {"tokens": 10}})
    abide.model.say(("glob", {"pattern": "*"}))
    abide.model.say("Done")
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    expect(page.locator(".dock .banner")).to_contain_text("Its budget of 10 tokens is spent")
    expect(button(page, "Resume")).to_have_count(0)
    press(page, "Raise the budget…")
    page.get_by_label("Tokens in all").fill("11")
    press(page, "Set")
    expect(page.locator("dialog input:invalid")).to_have_count(1)
    page.get_by_label("Tokens in all").fill("100000")
    press(page, "Set")
    expect(answers(page)).to_have_text(["Done"])
    assert abide.link.count("PUT") == 1
