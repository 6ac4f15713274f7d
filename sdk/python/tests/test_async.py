"""The async interface, and its likeness to the sync one."""

import asyncio
import inspect
import time

import pytest
from support import last_result

import abide_sdk
from abide_sdk import AsyncRuntime, Context, errors, tool, types
from abide_sdk.testing import Call, ScriptedModel


def run(script, program, **options):
    async def main():
        runtime = AsyncRuntime("agents.db", model=model.name, base_url=model.url, **options)
        async with runtime:
            return await program(runtime)

    with ScriptedModel(*script) as model:
        return asyncio.run(main())


def test_async_tools_run_together_on_the_programs_loop():
    loops = []
    both_started = asyncio.Event()

    @tool
    async def meet(context: Context) -> str:
        loops.append(asyncio.get_running_loop())
        if len(loops) == 2:
            both_started.set()
        await both_started.wait()
        return context.session_id

    async def program(runtime):
        outcomes = await asyncio.gather(*(runtime.session(it).run("Go") for it in "ab"))
        assert loops == [asyncio.get_running_loop()] * 2
        return [outcome.text for outcome in outcomes]

    assert run([Call("meet"), last_result], program, tools=[meet]) == ["a", "b"]


def test_heartbeats_go_on_while_a_tool_blocks_the_loop():
    lease = 1

    @tool
    async def crunch(context: Context) -> str:
        context.progress("Half way")
        time.sleep(3 * lease)  # noqa: ASYNC251
        return "Crunched"

    async def program(runtime):
        session = runtime.session()
        assert (await session.run("Go")).text == "Crunched"
        events = [it async for it in session.log()]
        return [it.data.text for it in events if isinstance(it, types.EventToolProgress1)]

    assert run([Call("crunch"), last_result], program, tools=[crunch], lease=lease) == ["Half way"]


def test_a_runtime_that_is_not_open_says_so():
    async def program(runtime):
        return runtime

    for runtime in AsyncRuntime("agents.db"), run([], program):
        with pytest.raises(errors.ClosedError):
            asyncio.run(runtime.requests())


@pytest.mark.parametrize("name", ["Runtime", "Tenant", "Session", "Receipt"])
def test_the_sync_classes_have_each_method_of_the_async_ones(name):
    def methods(cls):
        members = inspect.getmembers(cls, inspect.isroutine)
        return {
            name: [(it.name, it.kind, it.default) for it in parameters.values()]
            for name, method in members
            if not name.startswith("_")
            for parameters in [inspect.signature(method).parameters]
        }

    assert methods(getattr(abide_sdk, name)) == methods(getattr(abide_sdk, f"Async{name}"))
