"""Creates a session, or brings one that exists up to date with the program."""

from pydantic import BaseModel

from . import types
from ._client import Client, segment
from .errors import ForbiddenError


async def set_up_session(client: Client, new: types.NewSession, *, replace: bool) -> None:
    """With `replace`, an existing session gets the whole definition and the agent of `new`.

    Without it, only what `new` names is changed.
    """
    session = await _create(client, new, replace=replace)
    if replace:
        definition = types.Definition(
            system=new.system, tools=new.tools, subagents=new.subagents, queue=_queue(new)
        )
        session = await _put(client, session, "definition", definition)
    # A program that has stopped asking for an agent must not leave its shell to the sessions.
    if (replace or new.agent is not None) and session.agent != new.agent:
        session = await _put(client, session, "agent", types.AgentChoice(agent=new.agent))
    if not replace and new.system is not None:
        await _set_system(client, session, new.system)
    if new.model is not None and session.model != new.model:
        await _put(client, session, "model", types.ModelChoice(model=new.model))


def _queue(new: types.NewSession) -> str:
    """A queue is always named, because a session with no definition gets the server's shell."""
    return new.queue or "default"


async def _create(client: Client, new: types.NewSession, *, replace: bool) -> types.Session:
    defined = new.model_copy(update={"queue": _queue(new)})
    try:
        body = await client.request("POST", "/v1/sessions", defined)
    except ForbiddenError:
        if replace or new.system is not None:
            raise
        # A token without the scope `manage` can create only a session with no definition.
        body = await client.request("POST", "/v1/sessions", new)
    return types.Session.model_validate_json(body)


async def _set_system(client: Client, session: types.Session, system: str) -> None:
    """Changes the system text, and leaves the session all of its tools."""
    if session.queue is None:
        definition = types.Definition()
        # This is its first definition. With one, it keeps the server's tools only through an agent.
        if session.agent is None:
            await _put(client, session, "agent", types.AgentChoice(agent="default"))
    else:
        body = await client.request("GET", f"/v1/sessions/{segment(session.id)}/definition")
        definition = types.Definition.model_validate_json(body)
    if definition.system != system:
        definition.system = system
        await _put(client, session, "definition", definition)


async def _put(client: Client, session: types.Session, part: str, body: BaseModel) -> types.Session:
    reply = await client.request("PUT", f"/v1/sessions/{segment(session.id)}/{part}", body)
    return types.Session.model_validate_json(reply)
