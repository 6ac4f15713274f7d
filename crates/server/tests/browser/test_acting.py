"""The page acts on what the person meant, and only once."""

import threading

import pytest
from playwright.sync_api import BrowserContext, Page, expect

from harness import (
    SLOW_LINK_SECONDS,
    Abide,
    aim,
    answers,
    bash,
    button,
    cards,
    draft,
    press,
    send,
    show_tab,
    stop_clock,
    until,
)

ANSWER = "POST /v1/requests/"
PROMPT = "POST /v1/sessions/s1/prompts"


def ask_for_two(abide: Abide) -> None:
    abide.model.say(bash("touch upper"), bash("touch lower"))
    abide.prompt("s1", "Go")
    until(lambda: len(abide.items("requests")) == 2)


def pending(abide: Abide) -> list[str]:
    return [request["input"]["command"] for request in abide.items("requests")]


def round_trip(page: Page) -> None:
    """Whatever an earlier click has sent is at the server once this has been answered."""
    page.evaluate("async () => { await fetch('healthz') }")


def keep_busy(abide: Abide, page: Page) -> None:
    abide.model.say("Thinking", threading.Event().wait)
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    expect(button(page, "Steer")).to_be_visible()


@pytest.mark.parametrize("latency", [0, SLOW_LINK_SECONDS])
def test_a_double_click_allows_one_call(abide: Abide, page: Page, latency: float) -> None:
    ask_for_two(abide)
    abide.open(page, "s1")
    place = aim(button(cards(page).nth(1), "Allow once"))
    abide.link.latency = latency
    stop_clock(page)
    page.mouse.dblclick(*place, delay=60)
    expect(page.locator(".request.closed")).to_contain_text("Approved by inspector")
    # Two clicks that are too far apart for a double click do no more.
    page.mouse.click(*place)
    round_trip(page)
    assert (pending(abide), abide.link.count(ANSWER)) == (["touch upper"], 1)


@pytest.mark.parametrize("latency", [0, SLOW_LINK_SECONDS])
def test_a_late_click_in_a_second_tab_allows_nothing(
    abide: Abide, context: BrowserContext, latency: float
) -> None:
    ask_for_two(abide)
    first, second = context.new_page(), context.new_page()
    for tab in (first, second):
        abide.open(tab, "s1")
    place = aim(button(cards(second).nth(1), "Allow once"))
    stop_clock(second)
    abide.link.latency = latency
    press(cards(first).nth(1), "Allow once")
    expect(second.locator(".request.closed")).to_contain_text("Approved by inspector")
    second.mouse.click(*place)
    round_trip(second)
    assert (pending(abide), abide.link.count(ANSWER)) == (["touch upper"], 1)


def test_a_denial_that_comes_too_late_says_so(abide: Abide, page: Page) -> None:
    ask_for_two(abide)
    abide.open(page, "s1")
    first = abide.items("requests")[0]["id"]

    def let_another_answer(request: str) -> None:
        if first in request and request.startswith("POST"):
            abide.call("POST", f"requests/{first}", {"type": "allow", "by": "another"})

    abide.link.before_request = let_another_answer
    press(cards(page).first, "Deny")
    expect(page.locator("#toast")).to_have_text("Your answer came too late. Approved by another.")


def test_a_request_that_takes_anothers_place_takes_no_click_at_first(
    abide: Abide, page: Page
) -> None:
    abide.model.say(bash("touch first"))
    abide.model.say(bash("touch other"))
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    place = aim(button(page, "Allow once"))
    stop_clock(page)
    abide.call("POST", f"requests/{abide.items('requests')[0]['id']}", {"type": "allow"})
    expect(cards(page)).to_contain_text("touch other")
    page.mouse.click(*place)
    expect(page.locator("#toast")).to_contain_text("had just moved")
    assert (pending(abide), abide.link.count(ANSWER)) == (["touch other"], 0)


def test_a_double_click_cancels_one_prompt_and_creates_one_session(
    abide: Abide, page: Page
) -> None:
    for text in ["One", "Two", "Three"]:
        abide.prompt("s1", text, resume=False)
    abide.open(page, "s1")
    show_tab(page, "Inbox")
    place = aim(button(page, "Cancel").first)
    stop_clock(page)
    page.mouse.dblclick(*place)
    expect(page.locator(".pending p")).to_have_text(["Two", "Three"])
    # A slower second click finds the next prompt's button under the pointer.
    page.mouse.click(*place)

    press(page, "New session")
    abide.link.latency = SLOW_LINK_SECONDS
    place = aim(button(page, "Create"))
    page.mouse.dblclick(*place)
    page.keyboard.press("Enter")
    expect(page.locator(".heading h1")).to_contain_text("ses_")
    assert len(abide.items("sessions/s1/prompts")) == 2
    assert len(abide.items("sessions")) == 2


def test_a_new_session_cannot_take_the_id_of_another(abide: Abide, page: Page) -> None:
    abide.call("POST", "sessions", {"id": "s1"})
    abide.open(page, "s1")
    press(page, "New session")
    page.get_by_label("Id", exact=True).fill("s1")
    press(page, "Create")
    expect(page.locator("dialog .bad")).to_have_text("The session s1 exists; choose another id.")


def test_typing_answers_nothing(abide: Abide, page: Page) -> None:
    ask_for_two(abide)
    abide.open(page, "s1")
    allow = button(cards(page).first, "Allow once")
    aim(allow)
    stop_clock(page)
    for place in [cards(page).first.locator("pre"), page.locator(".user p")]:
        place.click()
        page.keyboard.type("that looks wrong\n")
    page.keyboard.press("Escape")
    page.keyboard.type("a bad idea\n")
    allow.focus()
    page.keyboard.type("no way\n")
    page.get_by_label("Reason to deny").first.click()
    page.keyboard.type("\nnot sure yet\n")
    round_trip(page)
    assert abide.link.count("POST") == 0
    expect(page.locator("dialog[open]")).to_have_count(0)

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".request.closed")).to_contain_text("Denied")
    assert pending(abide) == ["touch lower"]


def test_allowing_all_says_what_it_allows_first(abide: Abide, page: Page) -> None:
    abide.model.say(bash("true"))
    abide.model.say(bash("touch unasked"))
    abide.model.say("Done")
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    press(page, "Always allow…")
    expect(page.get_by_role("dialog")).to_contain_text("every later call of bash in s1")
    assert pending(abide) == ["true"]
    press(page, "Allow all")
    expect(answers(page)).to_have_text(["Done"])
    assert (abide.home / "unasked").exists()


def test_prompts_typed_ahead_of_a_slow_link_arrive_once_and_in_order(
    abide: Abide, page: Page
) -> None:
    keep_busy(abide, page)
    abide.link.latency = SLOW_LINK_SECONDS
    draft(page).click()
    page.keyboard.type("Refund order 7\nthanks\n\n")
    expect(page.locator(".unsent p")).to_have_text(["Refund order 7", "thanks"])
    expect(page.locator(".unsent b")).to_have_text(["Steers the next step"] * 2)
    assert abide.prompts("s1") == ["Go", "Refund order 7", "thanks"]


def test_a_reload_after_a_lost_reply_sends_nothing_twice(abide: Abide, page: Page) -> None:
    keep_busy(abide, page)
    abide.link.swallows_replies = PROMPT
    send(page, "Refund order 7")
    until(lambda: len(abide.prompts("s1")) == 2)
    abide.link.swallows_replies = None
    page.reload()
    expect(page.locator(".unsent b")).to_have_text(["Steers the next step"])
    expect(draft(page)).to_have_value("")
    assert abide.prompts("s1") == ["Go", "Refund order 7"]


def test_a_reload_after_a_lost_request_keeps_the_prompt(abide: Abide, page: Page) -> None:
    keep_busy(abide, page)
    abide.link.swallows_requests = PROMPT
    send(page, "Refund order 7")
    send(page, "thanks")
    until(lambda: abide.link.count(PROMPT))
    page.reload()
    abide.link.swallows_requests = None
    expect(page.locator(".unsent.bad p")).to_have_text(["Refund order 7", "thanks"])
    expect(page.locator(".unsent b").first).to_contain_text("The server has no record of it")
    press(page.locator(".unsent").last, "Send again")
    expect(page.locator(".unsent b").last).to_have_text("Waits for the prompt above")
    press(page, "Send again")
    expect(page.locator(".unsent b")).to_have_text(["Steers the next step"] * 2)
    assert abide.prompts("s1") == ["Go", "Refund order 7", "thanks"]


def test_a_long_draft_outlasts_a_reload_and_a_refusal(abide: Abide, page: Page) -> None:
    abide.call("POST", "sessions", {"id": "s1"})
    abide.open(page, "s1")
    text = "A long line of a log.\n" * 1500
    draft(page).evaluate("(node, text) => { node.value = text }", text)
    draft(page).press("!")
    text = draft(page).input_value()
    page.reload()
    expect(draft(page)).to_have_value(text)

    abide.model.say("Hello")
    abide.prompt("s1", "Go")
    abide.until_status("s1", "idle")
    abide.call("POST", "sessions/s1/revert", {"to": 0, "stage": True})
    expect(page.locator(".dock .banner")).to_contain_text("A revert is staged")
    draft(page).press("Enter")
    expect(page.locator(".unsent b")).to_contain_text("Not sent.")
    press(page, "Edit")
    expect(draft(page)).to_have_value(text)
