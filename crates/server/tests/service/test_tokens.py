"""Scoped tokens from PyJWT, and schemathesis with one of them."""

import os
import subprocess
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from real_server import BINARY, Abide, Beat, Model
from support import client, token, until

PRIVATE = "classified"


class Parrot(Model):
    def reply_to(self, request: Any) -> tuple[Beat, ...]:
        self.requests.append(request)
        is_victim = request["messages"][-1]["content"] == PRIVATE
        return (("question", {"question": PRIVATE}),) if is_victim else ("Done",)


def test_only_a_valid_token_is_admitted(start: Callable[..., Abide]) -> None:
    abide = start()
    made = [BINARY, "token", "--scope", "read,prompt", "--tenant", "acme"]
    for good in [token(), subprocess.check_output(made, env=abide.env, text=True).strip()]:
        assert client(abide, good).get("/v1/sessions").status_code == 200
    header, _, signature = token().split(".")
    for bad in [
        token(exp=time.time() - 1),
        token(key=None, algorithm="none"),
        token(key="x" * 64),
        token(algorithm="HS512"),
        token(nbf=time.time() + 600),
        token(aud="another service"),
        token(tenant="a/b"),
        token(tenant=""),
        token(exp=None),
        ".".join([header, token(tenant="acme").split(".")[1], signature]),
    ]:
        assert client(abide, bad).get("/v1/sessions").status_code == 401, bad


@pytest.mark.parametrize("given", [[], ["read"]])
def test_a_tenant_has_only_the_tools_that_it_is_given(
    start: Callable[..., Abide], given: list[str]
) -> None:
    abide = start(config=f"tenants.tools = {given}", model=Parrot())
    http = client(abide, token(tenant="acme"))
    http.post("/v1/sessions", json={"id": "s"})
    http.post("/v1/sessions/s/prompts", json={"id": "p", "text": "Hi"})
    assert http.get("/v1/sessions/s/prompts/p?wait=60").json()["outcome"]["text"] == "Done"
    [request] = abide.model.requests
    assert {tool["function"]["name"] for tool in request["tools"]} == {"question", "todo", *given}
    assert (str(abide.home) in str(request)) == bool(given)

    def run(*arguments: str) -> str:
        return subprocess.check_output([BINARY, *arguments], env=abide.env, text=True)

    assert "Done" in run("show", "s", "--tenant", "acme")
    assert run("sessions") == ""
    assert run("usage", "--by", "tenant").splitlines()[1].startswith("acme ")


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_schemathesis_finds_no_server_error_and_nothing_of_another_tenant(
    start: Callable[..., Abide], tmp_path: Path, store: str
) -> None:
    postgres = f"{os.environ['ABIDE_TEST_POSTGRES']}&schema=fuzz_{uuid.uuid4().hex}"
    abide = start("--db", postgres if store == "postgres" else "abide.db", model=Parrot())
    victim = client(abide, token(tenant=PRIVATE))
    victim.post("/v1/sessions", json={"id": "s", "attributes": {"k": PRIVATE}})
    victim.post("/v1/sessions/s/prompts", json={"id": "p", "text": PRIVATE})
    until(lambda: victim.get("/v1/sessions/s").json()["status"] == "waiting")
    before = victim.get("/v1/sessions/s/log").json()

    # The fuzzer has a session of the same id, and makes no request wait.
    fuzzer = token(tenant="fuzzer")
    client(abide, fuzzer).post("/v1/sessions", json={"id": "s"})
    hooks = Path(__file__).with_name("fuzzing.py")
    command = ["schemathesis", "run", f"http://{abide.address}/openapi.json", "--seed", "1"]
    command += ["--header", f"Authorization: Bearer {fuzzer}", "--phases", "fuzzing"]
    command += ["--checks", "not_a_server_error,response_schema_conformance,is_not_anothers"]
    command += ["--exclude-operation-id-regex", "streamEvents|streamFeed|runAgUi"]
    command += [
        "--max-examples",
        os.environ.get("EXAMPLES", "15"),
        "--suppress-health-check",
        "all",
    ]
    variables = os.environ | {"SCHEMATHESIS_HOOKS": str(hooks), "NO_PROXY": "127.0.0.1"}
    subprocess.run(command, cwd=tmp_path, env=variables, check=True)

    assert victim.get("/v1/sessions/s/log").json() == before
