"""Claims calls, keeps their leases, and reports how they ended."""

import asyncio
import itertools
import logging
import math
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from . import errors, types
from ._client import TRANSIENT, Client, segment
from ._context import Context
from ._endpoint import Endpoint
from ._executor import Executor, Report, encodable, failure
from ._loop import LoopThread
from ._tool import Tool
from ._units import milliseconds

logger = logging.getLogger("abide_sdk.worker")

CLAIM_WAIT_MS = 30_000
MAX_CLAIM = 1000
# A heartbeat also carries progress out and cancellation in, so long leases get more than they need.
LONGEST_HEARTBEAT_INTERVAL = 1.0
# An outage of the server costs a claim nothing, so a worker retries until it is stopped.
WORKER_RETRY_FOR = math.inf
RELEASE_TIMEOUT = 2.0
MAX_PROGRESS_LENGTH = 1000


@dataclass(frozen=True)
class WorkerSettings:
    name: str
    tools: Mapping[str, Tool[..., Any]]
    queue: str | None
    concurrency: int
    lease: float
    grace: float


class Worker:
    """Works on an event loop of its own, where it goes on whatever the program's code does.

    `start`, `stop` and `ended` are for the program's loop. All else runs on the worker's.
    """

    def __init__(self, endpoint: Endpoint, settings: WorkerSettings) -> None:
        self.ended: Future[None] = Future()
        """Completes when the worker claims no more, with the error if that was the cause."""
        self.holds_claims = False
        """Whether it has left a call without a report."""
        self._endpoint = endpoint
        self._settings = settings
        self._executor = Executor(settings.tools, asyncio.get_running_loop(), settings.concurrency)
        self._heartbeat_interval = min(settings.lease / 4, LONGEST_HEARTBEAT_INTERVAL)
        self._thread = LoopThread("abide-worker")
        self._claim_ids = (f"{settings.name}.{number}" for number in itertools.count())
        self._claim_id = next(self._claim_ids)
        self._claiming: asyncio.Task[None] | None = None
        self._running: dict[asyncio.Task[None], Context] = {}
        self._slot_freed = asyncio.Event()
        # A future that is running cannot be cancelled by one of those who wait for it.
        self.ended.set_running_or_notify_cancel()

    async def start(self, retry_for: float) -> None:
        await asyncio.wrap_future(self._thread.submit(self._start(retry_for)))

    async def stop(self) -> None:
        try:
            await asyncio.wrap_future(self._thread.submit(self._stop()))
        finally:
            self._executor.close()
            self._thread.stop()

    async def _start(self, retry_for: float) -> None:
        self._client = Client(self._endpoint, WORKER_RETRY_FOR)
        # A claim of nothing shows at once whether the server accepts the token and the settings.
        await self._claim(limit=0, retry_for=retry_for)
        self._claiming = asyncio.create_task(self._claim_for_ever())

    async def _stop(self) -> None:
        if self._claiming is not None and self._claiming.cancel():
            await asyncio.wait([self._claiming])
            await self._release_unseen()
        if self._running:
            await asyncio.wait(self._running, timeout=self._settings.grace)
        for task, context in self._running.items():
            logger.warning("Closing with call %s unfinished", context.idempotency_key)
            self.holds_claims = True
            context._cancel()
            task.cancel()
        if self._running:
            await asyncio.wait(self._running)
        await self._client.close()
        if not self.ended.done():
            self.ended.set_result(None)

    async def _claim_for_ever(self) -> None:
        try:
            while True:
                free = self._settings.concurrency - len(self._running)
                if free == 0:
                    self._slot_freed.clear()
                    await self._slot_freed.wait()
                    continue
                for call in await self._claim(limit=min(free, MAX_CLAIM), wait_ms=CLAIM_WAIT_MS):
                    context = Context(call)
                    task = asyncio.create_task(self._work_on(call, context))
                    self._running[task] = context
                    task.add_done_callback(self._free_slot)
                self._claim_id = next(self._claim_ids)
        except Exception as error:
            logger.error("The worker takes no more calls: %s", error)
            self.ended.set_exception(error)

    async def _claim(
        self, limit: int, wait_ms: int = 0, retry_for: float | None = None
    ) -> list[types.ClaimedCall]:
        settings = self._settings
        request = types.ClaimRequest(
            id=self._claim_id,
            worker=settings.name,
            queue=settings.queue,
            tools=list(settings.tools),
            limit=limit,
            lease_ms=milliseconds(settings.lease),
            wait_ms=wait_ms,
            all_tenants=True,
        )
        body = await self._client.request("POST", "/v1/calls/claim", request, retry_for=retry_for)
        return types.ClaimedCalls.model_validate_json(body).items

    async def _release_unseen(self) -> None:
        """Gives back the calls of a claim request whose response was never read."""

        async def release() -> None:
            for call in await self._claim(limit=0, retry_for=0):
                await self._send(call, Report("release", types.Release(token=call.token)))

        try:
            await asyncio.wait_for(release(), RELEASE_TIMEOUT)
        except (errors.AbideError, asyncio.TimeoutError) as error:
            self.holds_claims = True
            logger.info("Any call of the last claim is left to its lease: %r", error)

    def _free_slot(self, task: asyncio.Task[None]) -> None:
        context = self._running.pop(task)
        key = context.idempotency_key
        self._slot_freed.set()
        if task.cancelled():
            if not context.cancelled:
                logger.warning("Call %s was cancelled from outside, and is left to its lease", key)
                self.holds_claims = True
        elif error := task.exception():
            logger.error("Cannot report on call %s", key, exc_info=error)

    async def _work_on(self, call: types.ClaimedCall, context: Context) -> None:
        heartbeats: list[asyncio.Task[None]] = []
        # Most calls end before their first heartbeat, and a timer costs less than a task.
        first_heartbeat = asyncio.get_running_loop().call_later(
            self._heartbeat_interval,
            lambda: heartbeats.append(asyncio.create_task(self._keep_lease(call, context))),
        )
        try:
            report = await self._executor.execute(call, context)
            if not context.cancelled:
                await self._report(call, report)
        finally:
            first_heartbeat.cancel()
            for task in heartbeats:
                task.cancel()

    async def _report(self, call: types.ClaimedCall, report: Report) -> None:
        try:
            await self._send(call, report)
        except (errors.InvalidRequestError, errors.ConflictError) as error:
            logger.error("The server refused the %s of %s: %s", report.route, call.tool, error)
            message = f"The tool ran, but its {report.route} was refused: {error.detail}"
            await self._send(call, failure(call, message))

    async def _send(self, call: types.ClaimedCall, report: Report) -> None:
        path = f"/v1/calls/{segment(call.id)}/{report.route}"
        try:
            await self._client.request("POST", path, report.body, query={"tenant": call.tenant})
        except errors.ApiError as error:
            if not _is_claim_over(error):
                raise
            logger.warning("Dropping the %s of call %s: %s", report.route, call.id, error)
        else:
            fields = {"call": call.id, "report": report.body}
            logger.debug("Acknowledged the %s of call %s", report.route, call.id, extra=fields)

    async def _keep_lease(self, call: types.ClaimedCall, context: Context) -> None:
        sent = None
        # Progress is stored, and no guard would have seen it.
        hides_progress = bool(self._settings.tools[call.tool]._after_call)
        while not context.cancelled:
            progress = None if hides_progress else context._progress
            news = None if progress is None or progress == sent else progress
            try:
                if await self._heartbeat(call, news):
                    sent = progress
                else:
                    context._cancel()
            except TRANSIENT as error:
                logger.debug("A heartbeat of call %s has failed: %s", call.id, error)
            except errors.AbideError as error:
                logger.warning("A heartbeat of call %s was refused: %s", call.id, error)
                if _is_claim_over(error):
                    context._cancel()
            await asyncio.sleep(self._heartbeat_interval)

    async def _heartbeat(self, call: types.ClaimedCall, progress: str | None) -> bool:
        """Renews a lease, and returns whether the claim still stands."""
        text = None if progress is None else encodable(str(progress)[:MAX_PROGRESS_LENGTH])
        body = await self._client.request(
            "POST",
            f"/v1/calls/{segment(call.id)}/heartbeat",
            types.Heartbeat(token=call.token, progress=text),
            query={"tenant": call.tenant},
            # The next heartbeat is the retry, and it must come within the lease.
            retry_for=0,
            timeout=self._settings.lease / 2,
        )
        return not types.HeartbeatReply.model_validate_json(body).cancelled


def _is_claim_over(error: errors.AbideError) -> bool:
    return isinstance(error, errors.ApiError) and error.type in ("result-conflict", "not-found")
