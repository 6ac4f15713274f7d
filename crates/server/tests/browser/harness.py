"""Chromium, and a server whose inspector it can open."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

import real_server


class Abide(real_server.Abide):
    def open(self, page: Page, session: str = "", token: str = real_server.TOKEN) -> None:
        page.goto(f"http://{self.address}/#/{session}")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")


@contextmanager
def chromium() -> Iterator[Browser]:
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "install Chromium, or set CHROMIUM to its path"
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)
