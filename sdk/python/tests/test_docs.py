"""Runs every Python example in the documentation, as it is written there."""

import re
from pathlib import Path

import pytest
from support import TOKEN, last_result

from abide_sdk import Runtime, tool
from abide_sdk.testing import Call

ROOT = Path(__file__).parents[3]
PAGES = ["README.md", "docs/python.md", "sdk/python/README.md"]
HOSTED_MODEL = re.compile(r'model="[^"]+"')


def examples():
    for page in PAGES:
        text = (ROOT / page).read_text()
        blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
        assert blocks, f"{page} has no examples"
        for block in blocks:
            line = text.count("\n", 0, block.start(1))
            # The empty lines make a traceback give the line of the page.
            yield pytest.param(ROOT / page, "\n" * line + block[1], id=f"{page}:{line}")


def reply(request):
    if request.prompts[-1].startswith("Triage"):
        return '{"urgent": true}'
    if request.results:
        return last_result(request)
    parameters = request.body["tools"][0]["function"]["parameters"]["properties"]
    return Call("refund", **dict.fromkeys(parameters, 7))


# Only the examples whose session has a user deal with approvals.
@tool(needs_approval=lambda context: "user" in context.attributes)
def refund(order: int) -> str:
    return f"Refunded order {order}"


class Bank:
    async def refund(self, user, order, cents, key):
        return f"Refunded order {order}"


class NotifiedError(Exception):
    """Ends the loop over the feed, which would go on for ever."""


def notify(tenant, request):
    raise NotifiedError


@pytest.mark.parametrize(("page", "source"), list(examples()))
def test_an_example_runs(page, source, serve, stack, tmp_path, monkeypatch):
    node, model = serve(reply)
    runtime = stack.enter_context(
        Runtime.connect(node.url, TOKEN, tools=[refund], queue="examples")
    )
    session = runtime.session(attributes={"user": "ada"})
    names = {"runtime": runtime, "session": session, "refund": refund, "bank": Bank()}
    names |= {"url_1": node.url, "url_2": node.url, "token": TOKEN}
    names |= {"cursor": None, "notify": notify}

    def check_refund(runtime):
        session = runtime.session(attributes={"user": "ada"})
        outcome = session.run("Refund", on_request=lambda it: runtime.approve(it.id))
        assert outcome.text == "Refunded order 7"

    monkeypatch.setattr(Runtime, "serve", check_refund)
    # A private server must not share the database of the one above.
    (tmp_path / "example").mkdir()
    monkeypatch.chdir(tmp_path / "example")
    scripted = f"model={model.name!r}, base_url={model.url!r}"
    code = compile(HOSTED_MODEL.sub(scripted, source), page, "exec")

    if "runtime.feed(" in source:
        session.prompt("Refund")
        with pytest.raises(NotifiedError):
            exec(code, names)
    else:
        exec(code, names)

    # Some examples only define a test or a tool.
    if "test_refund" in names:
        names["test_refund"](Path.cwd())
    if names["refund"] is not refund:
        check_refund(stack.enter_context(Runtime.connect(node.url, TOKEN, tools=[names["refund"]])))
