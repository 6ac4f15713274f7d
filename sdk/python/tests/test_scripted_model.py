"""The scripted model's own failures."""

import pytest

from abide_sdk import errors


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
