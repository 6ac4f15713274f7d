"""Finds the `abide` program."""

import os
import sysconfig
from pathlib import Path

from .errors import StartupError


def find_binary() -> Path:
    """The program that ABIDE_BINARY names, or else the one that came with this package."""
    if override := os.environ.get("ABIDE_BINARY"):
        return Path(override).absolute()
    packages = Path(__file__).parent.parent
    folders = [Path(sysconfig.get_path("scripts"))]
    if packages.name == "site-packages":
        # The package may come from `pip install --user`, or from another environment than Python.
        folders.insert(0, (packages / "../../../bin").resolve())
    else:
        # `pip install --target` puts programs beside the packages.
        folders.insert(0, packages / "bin")
    for folder in folders:
        if (folder / "abide").is_file():
            return folder / "abide"
    raise StartupError(
        f"the abide program is not in {sysconfig.get_path('scripts')}: "
        "install abide-sdk again, or set ABIDE_BINARY"
    )
