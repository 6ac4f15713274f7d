"""Signing in, prompting, answering and recovering."""

import threading

from playwright.sync_api import Page, expect

from harness import Abide, answers, cards, press, send, show_tab, until
from real_server import TOKEN

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script> [a](//a.invalid)'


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
    until(lambda: abide.link.count("/events"))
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

    expect(cards(page)).to_contain_text("echo ran > allowed # ‹U+202E›")
    press(page, "Allow once")
    expect(cards(page)).to_contain_text("denied")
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
    waiting = ["Queued", "Steers the next step"]
    expect(page.locator(".unsent b")).to_have_text(waiting)
    expect(page.locator(".unsent p")).to_have_text(["Later", "Be brief"])
    show_tab(page, "Inbox")
    expect(page.locator(".pending b")).to_have_text(waiting)
    page.locator(".pending button").first.click()
    expect(page.locator(".pending p")).to_have_text(["Be brief"])

    press(page, "Interrupt")
    expect(page.locator(".status")).to_have_text("Idle")
    abide.model.say("Brief")
    press(page, "Resume")
    expect(answers(page)).to_have_text(["Thinking", "Brief"])
    expect(page.locator(".unsent")).to_have_count(0)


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
    show_tab(page, "Events")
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
