"""The fenced blocks of the README and the manual, and which of them a test has taken."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from real_server import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(
    r"^[ >]*(?P<fence>`{3,}|~{3,})(?P<info>[^\n]*)\n(?P<text>.*?)^[ >]*(?P=fence)[ ]*$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    info: str
    text: str

    @property
    def language(self) -> str:
        return self.info.split(",")[0]

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"


def read(page: Path) -> list[Block]:
    source = page.read_text()
    return [
        Block(page, source.count("\n", 0, it.start()) + 1, it["info"].strip(), it["text"])
        for it in FENCE.finditer(source)
    ]


BLOCKS = [block for page in PAGES for block in read(page)]
TAKEN: set[Block] = set()


def find(page: str, phrase: str) -> Block:
    """A phrase names a block, because its line changes with every edit above it."""
    found = [it for it in BLOCKS if it.page.name == page and phrase in it.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} contain {phrase!r}, and one must"
    return found[0]


def take(blocks: list[Block]) -> list[Block]:
    """Call it while tests are collected, so that it counts even if only some of them run."""
    TAKEN.update(blocks)
    return blocks


def examples(page: str, **phrases: str) -> pytest.MarkDecorator:
    """Gives a test, as each named argument, the text of the block that contains that phrase."""
    blocks = take([find(page, phrase) for phrase in phrases.values()])
    case = pytest.param(*(block.text for block in blocks), id=str(blocks[0]))
    return pytest.mark.parametrize(list(phrases), [case])


def each(blocks: list[Block]) -> pytest.MarkDecorator:
    """Runs a test once for each of these, as its argument `block`."""
    assert blocks, "no block is left for this test"
    return pytest.mark.parametrize("block", take(blocks), ids=str)


def fill(example: str, placeholder: str, value: str) -> str:
    assert placeholder in example, f"the example no longer has {placeholder!r}"
    return example.replace(placeholder, value)
