"""The scripted model's own failures and options."""

from urllib.parse import urlsplit

import pytest
from support import TOKEN

from abide_sdk import Runtime, errors
from abide_sdk.testing import ScriptedModel


def test_a_script_that_has_run_out_fails_the_prompt(start):
    runtime, _ = start("Only this")
    session = runtime.session()
    session.run("One")

    with pytest.raises(errors.PromptError, match="no reply for step 1"):
        session.run("Two")


def test_an_error_in_a_script_is_raised_again_at_the_end(start):
    runtime, model = start(lambda request: request.results[0])

    with pytest.raises(errors.PromptError, match="IndexError"):
        runtime.session().run("Hi")
    with pytest.raises(IndexError):
        model.close()


def test_a_model_on_a_fixed_port_can_be_restarted_under_a_server(serve):
    node, first = serve("One")
    with Runtime.connect(node.url, TOKEN) as runtime:
        session = runtime.session()
        session.run("Hi")
        first.close()

        with ScriptedModel("One", "Two", port=urlsplit(first.url).port):
            assert session.run("Again").text == "Two"
