"""The guide, followed from its first line of code to its last command."""

import re
import signal

from manual import BLOCKS, take
from real_server import BINARY, ROOT

GUIDE = [block for block in BLOCKS if block.page.name == "guide.md"]
CODE = take([block for block in GUIDE if block.language == "python"])
CONSOLES = take([block for block in GUIDE if block.language == "console"])


def matches(output: str, shown: list[str]) -> bool:
    lines = (r"(.*\n)*" if line == "..." else re.escape(line) + r"\n" for line in shown)
    return re.fullmatch("".join(lines), output) is not None


def test_each_command_prints_what_the_guide_shows(reader):
    reader.write("agent.py", "\n".join(block.text for block in CODE))
    # The guide promises to need no key.
    reader.env = {name: reader.env[name] for name in ("HOME", "PATH")}
    reader.env |= {"PYTHONPATH": str(ROOT / "sdk/python/src"), "ABIDE_BINARY": str(BINARY)}
    assert CONSOLES
    for block in CONSOLES:
        command, *shown = block.text.splitlines()
        shell = reader.start(f"exec {command.removeprefix('$ ')}")
        output = shell.finish(-signal.SIGKILL if "--crash" in command else 0) + shell.errors
        assert matches(output, shown), f"{block} printed:\n{output}"
