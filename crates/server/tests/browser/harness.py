"""A browser, a server whose inspector it can open, and what the tests do with both."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

import real_server
from network import Link, TlsProxy

DESKTOP = {"width": 1400, "height": 900}
PHONE = {"width": 375, "height": 667}
# Only a test that is failing waits this long.
PATIENCE_SECONDS = 40
SLOW_LINK_SECONDS = 0.6
MODELS = """
[providers.local]
protocol = "openai-chat"
base_url = "http://127.0.0.1:{}/v1"

[models."local/scripted"]
price = {{ input = 3.0, output = 15.0 }}

[models."local/other"]
"""


class Abide(real_server.Abide):
    """The browser reaches it through `link`, and the test reaches it directly."""

    def __init__(self, home: Path, *options: str, config: str = "", tls: bool = False) -> None:
        model = real_server.Model()
        (home / ".config/abide").mkdir(parents=True)
        (home / ".config/abide/config.toml").write_text(config + MODELS.format(model.server_port))
        super().__init__(home, *options, model=model, ABIDE_SIGNING_KEY="k" * 32)
        self.link = Link(self.address)
        self.proxy = TlsProxy(home / "nginx", self.link.address) if tls else None
        self.url = f"https://{self.proxy.address}" if self.proxy else f"http://{self.link.address}"

    def model_options(self) -> list[str]:
        """With `--base-url`, the server would offer no second model."""
        return ["--model", "local/scripted"]

    def close(self) -> None:
        self.kill()
        self.link.close()
        if self.proxy:
            self.proxy.close()

    def open(self, page: Page, session: str = "", token: str = real_server.TOKEN) -> None:
        page.goto(f"{self.url}/#/{session}")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    def token(self, *options: str) -> str:
        command = [real_server.BINARY, "token", *options]
        return subprocess.check_output(command, env=self.env, text=True).strip()

    def items(self, path: str) -> list[Any]:
        return self.call("GET", path)["items"]

    def prompts(self, session: str) -> list[str]:
        """The text of every prompt that the session has admitted."""
        log = self.items(f"sessions/{session}/log?limit=1000")
        return [it["data"]["prompt"]["text"] for it in log if ".prompt.admitted." in it["type"]]

    def until_status(self, session: str, status: str) -> None:
        until(lambda: self.call("GET", f"sessions/{session}")["status"] == status)


@contextmanager
def launch(firefox: bool = False) -> Iterator[Browser]:
    variable, name = ("FIREFOX", "firefox-esr") if firefox else ("CHROMIUM", "chromium")
    path = os.environ.get(variable) or shutil.which(name)
    assert path, f"install {name}, or set {variable} to its path"
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
    with sync_playwright() as playwright:
        if firefox:
            # This channel drives an ordinary Firefox, and not Playwright's own build.
            yield playwright.firefox.launch(executable_path=path, channel="moz-firefox")
        else:
            yield playwright.chromium.launch(executable_path=path, args=quiet)


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def bash(command: str) -> real_server.Beat:
    return ("bash", {"command": command})


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def press(within: Page | Locator, name: str) -> None:
    """Clicks again, as a person would, if the page says that the button had just moved."""
    target = button(within, name)
    toast = target.page.locator("#toast")
    for _ in range(3):
        toast.evaluate("node => node.replaceChildren()")
        target.click()
        if "had just moved" not in (toast.text_content() or ""):
            return
    raise AssertionError(f"{name} keeps moving")


def aim(target: Locator) -> tuple[float, float]:
    """Where a person would click, once the button takes clicks."""
    expect(target).to_be_enabled()
    box = target.bounding_box()
    assert box
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def stop_clock(page: Page) -> None:
    """What follows then happens at one moment for the page, however slow the machine is."""
    page.evaluate("""() => {
      for (const clock of [Date, performance]) {
        const now = clock.now();
        clock.now = () => now;
      }
    }""")


def draft(page: Page) -> Locator:
    return page.get_by_label("Prompt", exact=True)


def send(page: Page, text: str, keys: str = "Enter") -> None:
    draft(page).fill(text)
    draft(page).press(keys)


def answers(page: Page) -> Locator:
    return page.locator(".assistant > .prose")


def cards(page: Page) -> Locator:
    return page.locator(".request:not(.closed)")


def show_tab(page: Page, name: str) -> None:
    page.get_by_role("tab", name=name).click()
