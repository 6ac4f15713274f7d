from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from real_server import Abide
from support import SIGNING_KEY


@pytest.fixture
def start(tmp_path: Path) -> Iterator[Callable[..., Abide]]:
    """Starts servers with a signing key and this configuration, and kills them afterwards."""
    started: list[Abide] = []

    def start(*options: str, config: str = "", **more: Any) -> Abide:
        (tmp_path / "config.toml").write_text(config)
        options += ("--config", "config.toml")
        started.append(Abide(tmp_path, *options, ABIDE_SIGNING_KEY=SIGNING_KEY, **more))
        return started[-1]

    yield start
    for abide in started:
        abide.kill()
