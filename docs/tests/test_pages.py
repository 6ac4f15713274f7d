"""No block is left unchecked, and no link leads nowhere."""

import importlib
import re
from collections import Counter
from pathlib import Path

import pytest

from manual import BLOCKS, FENCE, PAGES, TAKEN, Block

HERE = Path(__file__).resolve().parent
INCLUDED = re.findall(r'include_str!\("(.+?)"\)', (HERE / "src/lib.rs").read_text())
DOCTESTED = {(HERE / "src" / path).resolve() for path in INCLUDED}
# These have rustdoc compile a block, which `ignore` and `compile_fail` do not.
COMPILED = {"rust", "no_run", "test_harness"}
# Each SDK's own suite runs these.
LEFT_TO_THE_SDKS = {("README.md", "python"), ("python.md", "python"), ("typescript.md", "ts")}


def is_checked(block: Block) -> bool:
    if block.language == "rust":
        return block.page in DOCTESTED and set(block.info.split(",")) <= COMPILED
    is_prose = block.language == "text"
    return block in TAKEN or is_prose or (block.page.name, block.language) in LEFT_TO_THE_SDKS


def test_every_block_is_checked():
    for module in HERE.glob("test_*.py"):
        importlib.import_module(module.stem)
    unchecked = [str(block) for block in BLOCKS if not is_checked(block)]
    assert not unchecked, "give each a test here, or for Rust include its page in src/lib.rs"


def test_rust_has_no_line_that_only_rustdoc_would_hide():
    rust = [block for block in BLOCKS if block.language == "rust"]
    assert not [str(block) for block in rust if re.search(r"(?m)^\s*#( |$)", block.text)]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    names = Counter(re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings)
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def resolves(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)", prose(page))
    assert not [link for link in links if not resolves(page, link)]
