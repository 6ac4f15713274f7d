"""Trees, waits, schedules, cost and tokens, and the changes that an operator makes."""

from collections.abc import Callable

from playwright.sync_api import Page, expect

from harness import (
    Abide,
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
from real_server import TOKEN


def test_a_tree_is_shown_and_answered_from_its_root(
    start: Callable[..., Abide], page: Page
) -> None:
    abide = start("--tool", "task")
    abide.model.say(("task", {"prompt": "Middle"}))
    abide.model.say(("task", {"prompt": "Leaf"}))
    abide.model.say(bash("true"))
    for text in ["Leaf done", "Middle done", "Root done"]:
        abide.model.say(text)
    abide.prompt("s1", "Root")
    abide.open(page, "s1")
    show_tab(page, "Tree")
    tree = page.locator(".panel .session b")
    expect(tree).to_have_text(["Root", "Middle", "Leaf"])
    expect(page.locator("#sessions .session b")).to_have_text(["Root"])
    press(page, "Allow once")
    expect(answers(page)).to_have_text(["Root done"])
    expect(page.locator(".usage")).to_contain_text("Finished sub-agents")

    page.get_by_role("link", name="Open the sub-agent").click()
    expect(answers(page)).to_have_text(["Middle done"])
    expect(page.locator(".dock")).to_contain_text("This is a sub-agent of s1")
    expect(draft(page)).to_be_hidden()
    show_tab(page, "Tree")
    expect(tree).to_have_text(["Root", "Middle", "Leaf"])


def test_waits_schedules_and_cost_are_shown(start: Callable[..., Abide], page: Page) -> None:
    abide = start("--tool", "sleep")
    abide.model.say(("sleep", {"seconds": 7200 * 3}))
    abide.prompt("s1", "Go")
    schedule = {"cron": "0 9 29 2 *", "timezone": "Europe/Paris", "text": "Leap"}
    abide.call("PUT", "sessions/s1/schedules/leap", schedule)
    abide.open(page, "s1")
    for place in [".dock .banner", ".progress"]:
        expect(page.locator(place)).to_contain_text("(in 6 h)")
    micros = abide.call("GET", "sessions/s1")["usage"]["costMicros"]
    expect(page.locator(".usage dd").last).to_have_text(f"${micros / 1e6:.6f}".rstrip("0"))

    show_tab(page, "Inbox")
    expect(page.locator(".schedule")).to_contain_text("0 9 29 2 * in Europe/Paris. Next at Feb 29")
    press(page, "Remove…")
    press(page, "Remove")
    expect(page.locator(".schedule")).to_have_count(0)

    pay = {"name": "pay", "inputSchema": {}, "defers": True}
    abide.call("POST", "sessions", {"id": "s2", "tools": [pay]})
    abide.model.say(("pay", {}))
    abide.prompt("s2", "Go")
    page.locator(".session", has_text="s2").click()
    expect(page.locator(".progress")).to_contain_text("Waits for a worker on the queue default")
    [call] = abide.call("POST", "calls/claim", {"id": "claim"})["items"]
    path, token = f"calls/{call['id']}", call["token"]
    abide.call("POST", f"{path}/heartbeat", {"token": token, "progress": "Asking the bank"})
    expect(page.locator(".progress")).to_have_text("A worker has it · Asking the bank")
    abide.call("POST", f"{path}/defer", {"token": token, "timeoutMs": 6 * 3_600_000})
    expect(page.locator(".progress")).to_contain_text(f"callback with the key {call['id']}")
    expect(page.locator(".dock .banner")).to_contain_text("(in 6 h)")


def test_one_list_has_the_requests_of_all_sessions(start: Callable[..., Abide], page: Page) -> None:
    abide = start(config='limits.approval_timeout = "2h"')
    for session, call in [("s1", bash("true")), ("s2", ("question", {"question": "Which?"}))]:
        abide.model.say(call)
        abide.prompt(session, "Go")
        abide.until_status(session, "waiting")
    abide.open(page)
    page.get_by_role("link", name="Requests 2").click()
    expect(cards(page).locator("a")).to_have_text(["s1", "s2"])
    expect(cards(page).first).to_contain_text("Expires at")
    abide.model.say("Thanks")
    stop_clock(page)
    page.get_by_label("Your answer").press("Enter")
    page.keyboard.type("That one\n")
    expect(page.locator(".request.closed")).to_contain_text("Answered by inspector")
    until(lambda: "That one" in str(abide.model.requests[-1]))
    expect(page.get_by_role("link", name="Requests 1")).to_be_visible()


def test_retry_fork_and_revert(abide: Abide, page: Page) -> None:
    abide.model.say("A")
    abide.model.fail(401)
    abide.model.say("B")
    abide.prompt("s1", "One")
    abide.open(page, "s1")
    expect(answers(page)).to_have_text(["A"])
    send(page, "Two")
    press(page, "Retry")
    expect(answers(page)).to_have_text(["A", "B"])
    expect(page.locator(".user p")).to_have_text(["One", "Two"])

    press(page.locator(".user").last, "Fork…")
    page.get_by_label("Id", exact=True).fill("copy")
    press(page, "Fork")
    expect(page.locator(".facts")).to_contain_text("copy")
    expect(page.locator(".user p")).to_have_text(["One"])
    expect(answers(page)).to_have_text(["A"])

    show_tab(page, "Set-up")
    page.get_by_role("link", name="s1", exact=True).click()
    expect(answers(page)).to_have_text(["A", "B"])
    press(page.locator(".user").last, "Revert…")
    press(page, "Revert")
    expect(answers(page)).to_have_text(["A"])
    expect(draft(page)).to_have_value("Two")


def test_the_model_is_switched(abide: Abide, page: Page) -> None:
    abide.call("POST", "sessions", {"id": "s1"})
    abide.open(page, "s1")
    show_tab(page, "Set-up")
    press(page, "Switch…")
    page.get_by_role("combobox", name="Model").select_option("local/other")
    press(page, "Switch")
    expect(page.locator(".facts")).to_contain_text("local/other")
    abide.model.say("Hello")
    send(page, "Hi")
    expect(answers(page)).to_have_text(["Hello"])
    assert abide.model.requests[-1]["model"] == "other"


def test_a_scoped_token_gets_its_tenant_and_its_controls(abide: Abide, page: Page) -> None:
    abide.prompt("private", "Of the default tenant", resume=False)
    abide.model.say(("question", {"question": "Which?", "options": ["Red"]}))
    abide.call("POST", "sessions?tenant=acme", {"id": "s1"})
    abide.call("POST", "sessions/s1/prompts?tenant=acme", {"text": "Of acme"})

    def sign_in(token: str, tenant: str = "") -> None:
        page.get_by_label("Tenant").fill(tenant)
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    abide.open(page, "s1", abide.token("--tenant", "acme", "--scope", "prompt"))
    expect(page.get_by_text("needs a token with the scope read")).to_be_visible()
    sign_in(abide.token("--tenant", "acme", "--scope", "read"))
    expect(page.locator(".session b")).to_have_text(["Of acme"])
    expect(cards(page)).to_contain_text("You cannot answer this here")
    for control in [draft(page), button(page, "Interrupt"), button(page, "New session")]:
        expect(control).to_be_hidden()

    press(page, "Sign out")
    scopes = ["--scope", "read,answer", "--sub", "ann", "--session", "s1"]
    sign_in(abide.token("--tenant", "acme", *scopes))
    expect(page.locator("#identity")).to_have_text("ann · tenant acme · read, answer")
    press(page, "Red")
    expect(page.locator(".entry", has_text="Answered")).to_contain_text("by ann")

    press(page, "Sign out")
    sign_in(TOKEN, tenant="acme")
    expect(page.locator(".session b")).to_have_text(["Of acme"])
    expect(draft(page)).to_be_visible()
