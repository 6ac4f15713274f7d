"""The examples that build, install or measure. They are not run, so this checks what is cheap."""

import re
import shlex
import subprocess
import tomllib

from manual import BLOCKS, each, find
from real_server import ROOT

NOT_RUN = [
    # CI builds and tests the workspace itself, and the demo is run from cli.md.
    find("README.md", "cargo test --workspace"),
    # Each of these makes a release build. The SDKs' own checks install packages of a debug build.
    find("README.md", "cargo install"),
    find("guide.md", "pip install"),
    find("python.md", "pip install"),
    find("typescript.md", "npm install"),
    # These are benchmarks and long test runs.
    find("performance.md", "cargo xtask bench"),
    find("inspector.md", "measure_search.py"),
    find("verification.md", "cargo xtask simulate"),
    # This downloads the protocol's own test suite.
    find("tools.md", "-- --ignored"),
]
# A path with one of these beginnings is the reader's own, or is made by a build.
NOT_IN_A_CHECKOUT = ("/", "~", "$", ".venv/", "target/")
WORKSPACE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]


@each(NOT_RUN)
def test_a_slow_command_parses_and_names_what_exists(block):
    subprocess.run(["bash", "-n", "-c", block.text], check=True)
    words = [word.split("=")[-1] for word in shlex.split(block.text, comments=True)]
    paths = [word for word in words if "/" in word and not word.startswith(NOT_IN_A_CHECKOUT)]
    assert not [path for path in paths if not (ROOT / path).exists()]
    for task in re.findall(r"cargo xtask (.*)", block.text):
        # The arguments before `--help` are parsed, and then nothing runs.
        arguments = [*shlex.split(task, comments=True), "--help"]
        subprocess.run([ROOT / "target/debug/xtask", *arguments], check=True)
    for test in re.findall(r"cargo test (\w+)", block.text):
        assert any(f"fn {test}(" in path.read_text() for path in ROOT.glob("crates/**/*.rs"))


@each([it for it in BLOCKS if it.language == "toml" and "dependencies]" in it.text])
def test_cargo_dependencies_are_those_that_the_examples_compile_with(block):
    [dependencies] = tomllib.loads(block.text).values()
    for name, wanted in dependencies.items():
        ours = WORKSPACE["dependencies"][name]
        if name.startswith("abide-"):
            assert wanted["path"] == f"../abide/{ours['path']}"
        else:
            assert version(wanted) == version(ours)


def version(dependency):
    return dependency if isinstance(dependency, str) else dependency["version"]
