from contextlib import ExitStack

import pytest
from support import Node

from abide_sdk import Runtime
from abide_sdk.testing import ScriptedModel


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(stack):
    """Starts a scripted model, and a runtime with a private server."""

    def start(*script, **options):
        model = stack.enter_context(ScriptedModel(*script))
        runtime = Runtime("agents.db", model=model.name, base_url=model.url, **options)
        return stack.enter_context(runtime), model

    return start


@pytest.fixture
def serve(stack, tmp_path):
    """Starts a scripted model, and a server to connect to."""

    def serve(*script):
        model = stack.enter_context(ScriptedModel(*script))
        node = Node(tmp_path / "agents.db", model, tmp_path, "--lease=1s")
        stack.callback(node.kill)
        return node, model

    return serve
