"""The clients that common generators make of openapi.json, on a real server's responses."""

import subprocess
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import pytest

from abide_client import AuthenticatedClient, models
from abide_client.api.default import (
    answer_request,
    create_session,
    get_prompt,
    get_session,
    list_events,
    list_messages,
    list_requests,
    send_prompt,
    set_schedule,
)
from real_server import TOKEN, Abide


@pytest.fixture
def waiting(tmp_path: Path) -> Iterator[Abide]:
    """A server whose session `s1` waits for the approval of a command."""
    abide = Abide(tmp_path)
    try:
        abide.model.say(("bash", {"command": "echo hi"}))
        abide.model.say("Done")
        abide.prompt("s1", "Greet", id="p1")
        url = f"http://{abide.address}/v1/sessions/s1/events"
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=60) as events:
            assert any(b"step.paused" in line for line in events)
        yield abide
    finally:
        abide.kill()


def client_of(abide: Abide) -> AuthenticatedClient:
    return AuthenticatedClient(f"http://{abide.address}", TOKEN, httpx_args={"trust_env": False})


def test_the_python_client_reads_every_response_into_its_models(waiting: Abide) -> None:
    client = client_of(waiting)

    session = get_session.sync("s1", client=client)
    assert session.status is models.Status.WAITING
    assert isinstance(session.reason, models.ReasonApproval)
    [request] = list_requests.sync(client=client).items
    assert (type(request), request.tool) == (models.RequestApproval, "bash")
    answer_request.sync(request.id, client=client, body=models.NewAnswerAllow("allow"))

    outcome = get_prompt.sync("s1", "p1", client=client, wait=60).outcome
    assert (outcome.status, outcome.text) == (models.OutcomeStatus.COMPLETED, "Done")
    user, calling, _ = list_messages.sync("s1", client=client).items
    assert (user.prompt.text, calling.parts[0].state.output.text) == ("Greet", "hi\n")
    events = list_events.sync("s1", client=client)
    ends = [event for event in events.items if isinstance(event, models.EventStepEnded1)]
    assert [end.data.finish for end in ends] == [models.Finish.TOOL_CALLS, models.Finish.STOP]
    assert events.to_dict() == waiting.call("GET", "sessions/s1/log")


def test_the_python_client_writes_requests_and_reads_problems(waiting: Abide) -> None:
    client = client_of(waiting)

    create_session.sync(client=client, body=models.NewSession(id="s2"))
    prompt = models.NewPrompt("Later", delivery=models.Delivery.QUEUE, resume=False)
    assert send_prompt.sync("s2", client=client, body=prompt).delivery is models.Delivery.QUEUE
    schedule = models.NewSchedule("@yearly", "Report")
    assert set_schedule.sync("s2", "yearly", client=client, body=schedule).timezone == "UTC"
    assert get_session.sync("nobody", client=client).type_ is models.ProblemType.NOT_FOUND


def test_the_typescript_client_narrows_unions(waiting: Abide) -> None:
    program = Path(__file__).parent / "generated/conversation.js"
    subprocess.run(["node", program, f"http://{waiting.address}", TOKEN], check=True, timeout=120)
