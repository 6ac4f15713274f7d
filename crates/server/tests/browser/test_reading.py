"""Finding a session, and reading all that is in it."""

import base64
import struct
import zlib
from collections.abc import Callable

from playwright.sync_api import Page, expect

from harness import SLOW_LINK_SECONDS, Abide, answers, bash, cards, press, until

MARKDOWN = """\
3. three
4. four
   - nested

| Name | Count |
|---|--:|
| a &amp; b | 7 |

> A *quote*

````md
```js
inner
```
````

```span``` begins this line

![tracker](//a.invalid/x.png) <https://a.invalid> <b>bold</b>

[note]: //a.invalid
"""


def png(width: int, height: int) -> str:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + b"\x80" * width) * height)
    data = b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")
    return base64.b64encode(data).decode()


def test_a_search_reaches_every_session_by_last_activity(abide: Abide, page: Page) -> None:
    for number in range(300):
        title = "Refund the kettle" if number in (3, 7, 250) else f"Order {number}"
        abide.prompt(f"ticket-{number}", title, resume=False)
    abide.open(page)
    listed = page.locator("#sessions .session code")
    expect(listed).to_have_count(25)
    abide.prompt("ticket-3", "Any news?", resume=False)
    expect(listed.first).to_have_text("ticket-3")
    press(page, "Show more")
    expect(listed).to_have_count(50)

    abide.link.latency = SLOW_LINK_SECONDS
    search = page.get_by_label("Search")
    search.fill("order")
    until(lambda: abide.link.count("q=order"))
    # The answer to the first search comes after the second has been typed.
    search.fill("KETTLE")
    expect(listed).to_have_text(["ticket-3", "ticket-250", "ticket-7"])
    abide.link.latency = 0
    search.fill("ket-29")
    expect(listed).to_have_count(11)
    search.fill("100%")
    expect(page.get_by_text("No session has that")).to_be_visible()


def test_a_link_may_encode_its_session(abide: Abide, page: Page) -> None:
    abide.prompt("ann@example.com:7", "Hello", resume=False)
    abide.open(page, "ann%40example.com%3A7")
    expect(page.locator(".heading h1")).to_have_text("Hello")
    expect(page.locator(".session")).to_have_attribute("aria-current", "page")
    page.goto(f"{abide.url}/#/100%")
    expect(page.get_by_role("heading", name="cannot be shown")).to_be_visible()


def test_markdown_is_rendered_and_links_stay_text(abide: Abide, page: Page) -> None:
    abide.model.say(MARKDOWN)
    abide.prompt("s1", "Go")
    abide.open(page, "s1")
    prose = answers(page)
    expect(prose.locator("ol[start='3'] > li > ul > li")).to_have_text("nested")
    expect(prose.locator("td")).to_have_text(["a & b", "7"])
    expect(prose.locator("td").last).to_have_css("text-align", "right")
    expect(prose.locator("blockquote em")).to_have_text("quote")
    expect(prose.locator("pre")).to_have_text("```js\ninner\n```")
    expect(prose.locator("> p")).to_have_text(
        [
            "span begins this line",
            "![tracker](//a.invalid/x.png) <https://a.invalid> <b>bold</b>",
            "[note]: //a.invalid",
        ]
    )


def test_long_output_images_and_edits_can_be_read(start: Callable[..., Abide], page: Page) -> None:
    abide = start("--allow", "bash")
    edit = {"path": "a.txt", "old": "one\ntwo\nthree\n", "new": "one\n2\nthree\n"}
    abide.model.say(bash(r"printf '\033[1;31m'; seq 60000"))
    abide.model.say(("edit", edit))
    abide.prompt("s1", "Go", images=[{"mediaType": "image/png", "data": png(900, 600)}])
    abide.open(page, "s1")
    expect(cards(page).locator(".diff > *")).to_have_text(["one", "- two", "+ 2", "three"])

    page.locator(".call summary").first.click()
    expect(page.locator(".output")).not_to_contain_text("30000")
    press(page, "Read the whole output")
    pieces = page.locator(".viewer pre")
    expect(pieces).to_have_count(120)
    assert "".join(pieces.all_text_contents()).split() == [str(n) for n in range(1, 60001)]
    press(page, "Close")

    press(page, "Enlarge the image")
    expect(page.locator(".viewer img")).to_have_css("width", "900px")


def test_ten_thousand_messages_are_a_sliding_window(abide: Abide, page: Page) -> None:
    abide.import_long_session("long", 10_000)
    abide.open(page, "long")
    expect(page.get_by_text("Answer 5000")).to_be_in_viewport()
    expect(page.locator(".usage dd")).to_have_text(["12,502,500", "10,000", "unknown"])
    scroller = page.get_by_label("Transcript")
    for first in range(4976, 4851, -25):
        expect(page.locator(".user p").first).to_have_text(f"Question {first}")
        scroller.evaluate("node => node.scrollTop = 0")
        expect(page.locator(".user p").first).to_have_text(f"Question {first - 25}")
        # Older messages have come in above, and the reader's place has not moved.
        expect(scroller.get_by_text(f"Question {first}")).to_be_in_viewport()
    expect(page.locator(".message")).to_have_count(200)
    press(page, "First")
    expect(scroller.get_by_text("Question 1", exact=True)).to_be_in_viewport()
    press(page, "Latest")
    expect(page.get_by_text("Answer 5000")).to_be_in_viewport()
