"""An event loop in a thread of its own."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from .errors import ClosedError

T = TypeVar("T")


class LoopThread:
    """Runs coroutines for other threads, until it is stopped."""

    def __init__(self, name: str) -> None:
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._stopped = asyncio.Event()
        self._is_open = True
        self._submitting = threading.Lock()

        async def main() -> None:
            started.set_result(asyncio.get_running_loop())
            await self._stopped.wait()

        self._thread = threading.Thread(target=lambda: asyncio.run(main()), name=name, daemon=True)
        self._thread.start()
        self._loop = started.result()

    @property
    def is_open(self) -> bool:
        return self._is_open

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        with self._submitting:
            if self._is_open:
                return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        coroutine.close()
        raise ClosedError("the runtime has been closed")

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Blocks until the coroutine has ended."""
        if self.is_current:
            coroutine.close()
            raise RuntimeError("an async tool cannot call a sync Runtime: use asyncio.to_thread")
        future = self.submit(coroutine)
        try:
            return future.result()
        except CancelledError:
            raise ClosedError("the runtime has been closed") from None
        finally:
            # After Ctrl-C the coroutine would otherwise go on.
            future.cancel()

    def stop(self) -> None:
        """Cancels what still runs. The thread ends once that has cleaned up."""
        with self._submitting:
            if self._is_open:
                self._is_open = False
                self._loop.call_soon_threadsafe(self._stopped.set)
