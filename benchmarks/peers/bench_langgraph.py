"""LangGraph at its leanest, with SqliteSaver and durability="sync"; one thread per session.

It uses the beta DeltaChannel without periodic snapshots, plain dicts and plain function nodes.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

from chat import Message
from common import PROMPT, Workload, parse_options


def concatenate(state: list[Message], writes: Sequence[list[Message]]) -> list[Message]:
    return state + [message for write in writes for message in write]


class State(TypedDict):
    messages: Annotated[list[Message], DeltaChannel(concatenate, snapshot_frequency=10**9)]


def build(work: Workload) -> StateGraph[Any]:
    def model(state: State) -> State:
        return {"messages": [work.model(state["messages"])]}

    def tools(state: State) -> State:
        return {"messages": [work.echo(state["messages"][-1]["call"])]}

    def route(state: State) -> str:
        return "tools" if "call" in state["messages"][-1] else END

    graph = StateGraph(State)
    graph.add_node("model", model)
    graph.add_node("tools", tools)
    graph.add_conditional_edges("model", route)
    graph.add_edge(START, "model")
    graph.add_edge("tools", "model")
    return graph


def main() -> None:
    options = parse_options()
    work = Workload(options)
    with SqliteSaver.from_conn_string(options.db) as saver:
        saver.setup()
        graph = build(work).compile(checkpointer=saver)

        def run(session_id: str) -> object:
            config: RunnableConfig = {
                "configurable": {"thread_id": session_id},
                "recursion_limit": 2 * options.steps + 10,
            }
            start = {"messages": [{"by": "user", "content": PROMPT}]}
            return graph.invoke(start, config, durability="sync")["messages"][-1]["content"]

        began = time.perf_counter()
        with ThreadPoolExecutor(options.sessions) as pool:
            finals = list(pool.map(run, options.session_ids))
        seconds = time.perf_counter() - began
    work.report("langgraph", "lean", seconds, finals)


if __name__ == "__main__":
    main()
