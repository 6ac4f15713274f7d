"""Kills workers and servers at random, then checks that nothing was repeated or lost.

    PYTHONPATH=src ABIDE_BINARY=... python tests/chaos.py --kills 500 --seed 1 [--db URL]

The seed fixes whom each kill hits and the pause before it. What is running then is up to timing.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from support import TOKEN, Node

from abide_sdk import Context, Runtime, tool, types
from abide_sdk.testing import Call, ScriptedModel

WORKERS, NODES, CLIENTS = 3, 2, 8
CALLS_PER_PROMPT = 6
LEASE = 1
MEAN_PAUSE = 0.4
HEALING_TIME = 120


class Journal(logging.Handler):
    """A file outside Abide, in which workers note their effects and the server's receipts."""

    def __init__(self, path):
        super().__init__()
        self.path = path

    def write(self, kind, key, output):
        # One short append is whole or absent, however the process dies.
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps([kind, key, output, os.getpid()]).encode() + b"\n")

    def emit(self, record):
        if isinstance(report := getattr(record, "report", None), types.CallResult):
            self.write("acknowledged", record.call, report.output)

    def entries(self, *kinds):
        lines = self.path.read_text().splitlines()
        return [entry[1:] for entry in map(json.loads, lines) if entry[0] in kinds]


def tools(journal):
    def act(kind, context):
        output = uuid.uuid4().hex
        journal.write(kind, context.idempotency_key, output)
        time.sleep(random.uniform(0.02, 0.3))
        return output

    @tool
    def charge(context: Context) -> str:
        return act("unsafe", context)

    @tool(needs_approval=lambda: False)
    def guarded_charge(context: Context) -> str:
        return act("unsafe", context)

    @tool(repeatable=True)
    def fetch(context: Context) -> str:
        return act("repeatable", context)

    return [charge, guarded_charge, fetch]


def reply(request):
    if len(request.results) >= CALLS_PER_PROMPT:
        return "Done"
    return [Call(["charge", "guarded_charge"][request.step % 2]), Call("fetch")]


def work(urls, queue, folder):
    journal = Journal(folder / "journal")
    logging.basicConfig(filename=folder / "workers.log", format="%(process)d %(message)s")
    logging.getLogger("abide_sdk.worker").addHandler(journal)
    logging.getLogger("abide_sdk.worker").setLevel(logging.DEBUG)
    with Runtime.connect(urls, TOKEN, tools=tools(journal), queue=queue, lease=LEASE) as runtime:
        runtime.serve()


class Worker:
    """A worker's process, which is forked from one that has imported the SDK, to start sooner."""

    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["abide_sdk", "abide_sdk.testing"])

    def __init__(self, *arguments):
        self._arguments = arguments
        self.start()

    def start(self):
        self.process = self.processes.Process(target=work, args=self._arguments)
        self.process.start()

    def kill(self):
        self.process.kill()
        self.process.join()


def prompt_until(stop, runtime):
    """Runs one session after another, and returns them. A prompt that does not complete raises."""
    sessions = []
    while not stop.is_set():
        sessions.append(runtime.session())
        sessions[-1].run("Go", timeout=HEALING_TIME)
    return sessions


def kill_at_random(victims, journal, options):
    """Returns how many kills there were of each kind, and how many came during a call."""
    chance, counts = random.Random(options.seed), Counter()
    for _ in range(options.kills):
        time.sleep(chance.uniform(0, 2 * MEAN_PAUSE))
        victim = chance.choice(victims)
        is_worker = isinstance(victim, Worker)
        # A node can be holding the claim or the result of any living worker's call.
        affected = [victim] if is_worker else [it for it in victims if isinstance(it, Worker)]
        pids = {it.process.pid for it in affected}
        victim.kill()
        ended = {output for _, output, _ in journal.entries("acknowledged")}
        begun = journal.entries("unsafe", "repeatable")
        kind = "worker" if is_worker else "node"
        counts[f"{kind} kills"] += 1
        hit = any(pid in pids and output not in ended for _, output, pid in begun)
        counts[f"{kind} kills during a call"] += hit
        code = victim.process.exitcode if is_worker else victim.process.returncode
        assert code == -9, f"a {kind} had already ended, with the code {code}"
        victim.start()
    return counts


def results_in_history(sessions):
    """The output or the Failure of each call, by its key."""
    results = []
    for session in sessions:
        keys = {}
        for event in session.log():
            if isinstance(event, types.EventToolCalled1):
                keys[event.data.part] = event.data.key
            elif isinstance(event, types.EventToolSuccess1):
                results.append((keys.pop(event.data.part), event.data.output.text))
            elif isinstance(event, types.EventToolFailed1) and event.data.part in keys:
                results.append((keys.pop(event.data.part), event.data.error))
        assert not keys, f"session {session.id} has a call with no result"
    return dict(results)


def check(journal, results, counts):
    """Returns the violations, and adds to the counts."""
    unsafe = Counter(key for key, _, _ in journal.entries("unsafe"))
    repeatable = Counter(key for key, _, _ in journal.entries("repeatable"))
    produced = {(key, output) for key, output, _ in journal.entries("unsafe", "repeatable")}
    acknowledged = journal.entries("acknowledged")
    counts["calls"] = len(results)
    counts["acknowledged results"] = len(acknowledged)
    counts["repeatable calls that ran again"] = sum(runs > 1 for runs in repeatable.values())

    faults = [f"unsafe call {key} ran {runs} times" for key, runs in unsafe.items() if runs > 1]
    faults += [f"call {key} is in no history" for key in {*unsafe, *repeatable} - results.keys()]
    for key, output, _ in acknowledged:
        if results.get(key) != output:
            faults.append(f"call {key} was acknowledged with {output}, but has {results.get(key)}")
    for key, result in results.items():
        if isinstance(result, str):
            if (key, result) not in produced:
                faults.append(f"call {key} has a result that no worker gave it")
        elif result.type == "unknown-outcome":
            counts["unknown outcomes"] += 1
        elif key in unsafe:
            faults.append(f"unsafe call {key} ran, but the model was told: {result.message}")
    needed = ["worker kills during a call", "node kills during a call", "acknowledged results"]
    needed += ["unknown outcomes", "repeatable calls that ran again"]
    return faults + [f"the run proves too little: no {name}" for name in needed if not counts[name]]


def run(options, folder, stack):
    journal = Journal(folder / "journal")
    journal.path.touch()
    # Kills this close together look like a crash loop, for which a session would be parked.
    (folder / "abide").mkdir()
    (folder / "abide/config.toml").write_text("limits.max_recoveries = 1000\n")
    model = stack.enter_context(ScriptedModel(reply))
    log = stack.enter_context((folder / "nodes.log").open("a"))
    database, queue = options.db or folder / "agents.db", uuid.uuid4().hex

    victims = []
    stack.callback(lambda: [victim.kill() for victim in victims])
    for _ in range(NODES):
        victims.append(Node(database, model, folder, f"--lease={LEASE}s", stderr=log))
    urls = [node.url for node in victims]
    for number in range(WORKERS):
        victims.append(Worker(urls[::-1] if number % 2 else urls, queue, folder))

    clients, stop = stack.enter_context(ThreadPoolExecutor(CLIENTS)), threading.Event()
    runtime = Runtime.connect(urls, TOKEN, tools=tools(journal), queue=queue, concurrency=0)
    stack.enter_context(runtime)
    running = [clients.submit(prompt_until, stop, runtime) for _ in range(CLIENTS)]
    counts = kill_at_random(victims, journal, options)
    stop.set()
    sessions = [session for client in running for session in client.result()]
    counts["completed prompts"] = len(sessions)
    return check(journal, results_in_history(sessions), counts), counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--db", help="a PostgreSQL URL; default: a temporary SQLite file")
    options = parser.parse_args()
    os.environ.pop("OPENAI_API_KEY", None)
    folder, began = Path(tempfile.mkdtemp(prefix="abide-chaos-")), time.monotonic()
    print(f"If this fails, the journal and the logs stay in {folder}")
    with ExitStack() as stack:
        faults, counts = run(options, folder, stack)
    for name, count in sorted(counts.items()):
        print(f"{count:7} {name}")
    if faults:
        sys.exit("\n".join(faults))
    shutil.rmtree(folder)
    seconds = time.monotonic() - began
    print(f"{options.kills} kills in {seconds:.0f} s: nothing was repeated or lost")


if __name__ == "__main__":
    main()
