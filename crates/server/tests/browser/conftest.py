import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, BrowserContext, Page, expect

from harness import DESKTOP, PATIENCE_SECONDS, Abide, launch

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--firefox", action="store_true", help="use Firefox in place of Chromium")
    parser.addoption("--postgres", action="store_true", help="store in $ABIDE_TEST_POSTGRES")
    parser.addoption("--tls", action="store_true", help="reach the server through nginx")
    parser.addoption("--screenshots", type=Path, help="keep pictures of each view in this folder")


@pytest.fixture(scope="session")
def browser(pytestconfig: pytest.Config) -> Iterator[Browser]:
    with launch(pytestconfig.getoption("firefox")) as browser:
        yield browser


@pytest.fixture
def start(tmp_path: Path, pytestconfig: pytest.Config) -> Iterator[Callable[..., Abide]]:
    """Starts the test's server, with these options and this configuration."""
    started: list[Abide] = []

    def start(*options: str, config: str = "") -> Abide:
        if pytestconfig.getoption("postgres"):
            url = os.environ["ABIDE_TEST_POSTGRES"]
            url += f"{'&' if '?' in url else '?'}schema=test_{uuid.uuid4().hex}"
            # There, only the end of its lease shows that a killed server is dead.
            options += ("--db", url, "--lease", "3s")
        started.append(Abide(tmp_path, *options, config=config, tls=pytestconfig.getoption("tls")))
        return started[-1]

    yield start
    for abide in started:
        abide.close()


@pytest.fixture
def abide(start: Callable[..., Abide]) -> Abide:
    return start()


@pytest.fixture
def context(browser: Browser, request: pytest.FixtureRequest) -> Iterator[BrowserContext]:
    """Fails the test on an uncaught error, or on anything that the page's policy had to block."""
    options = {"viewport": DESKTOP, "ignore_https_errors": True} | getattr(request, "param", {})
    context = browser.new_context(**options)
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    faults: list[object] = []
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda line: faults.append(line) if "Policy" in line.text else None)
    yield context
    context.close()
    assert faults == []


@pytest.fixture
def page(context: BrowserContext) -> Page:
    return context.new_page()
