"""Remote method calls between two processes of one daemon, over a socket pair."""

import logging
import pickle
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Full, Queue, ShutDown
from typing import Any, Concatenate, overload

logger = logging.getLogger(__name__)

MAX_QUEUED_MESSAGES = 1024
"""A peer with this many unread messages is stuck, and the channel is closed."""


class ChannelError(Exception):
    """A request has no result, because the channel closed or the remote method raised."""


class Channel[Peer]:
    """Calls methods of the `Peer` object in the other process, in order.

    Thread-safe, and no call blocks. Arguments are pickled at once, so they may change afterward.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.is_closed = False
        self._connection = connection
        self._outgoing: Queue[bytes] = Queue(MAX_QUEUED_MESSAGES)
        self._request_ids = count()
        self._requests: dict[int, Future[Any]] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._write_messages, name="send", daemon=True).start()

    def send[**P](
        self, method: Callable[Concatenate[Peer, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Call `method` of the peer, and discard its result. Does nothing once closed."""
        self._queue_message(None, method.__name__, (args, kwargs))

    @overload
    def request[**P, T](
        self, method: Callable[Concatenate[Peer, P], Future[T]], *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]: ...

    @overload
    def request[**P, T](
        self, method: Callable[Concatenate[Peer, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]: ...

    def request(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Future[Any]:
        """Call `method` of the peer, and return a future of its result or of ChannelError.

        If `method` itself returns a future, the peer replies when that is done.
        """
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self.is_closed:
                future.set_exception(ChannelError("the channel is closed"))
                return future
            self._requests[request_id := next(self._request_ids)] = future
        self._queue_message(request_id, method.__name__, (args, kwargs))
        return future

    def serve(self, handler: object, schedule: Callable[[Callable[[], None]], object]) -> None:
        """Pass each of the peer's calls of `handler` to `schedule`, until either side closes."""
        try:
            for request_id, method_name, payload in self._read_messages():
                if method_name:
                    method = partial(getattr(handler, method_name), *payload[0], **payload[1])
                    schedule(partial(self._run_call, method, request_id))
                elif isinstance(payload, ChannelError):
                    self._requests.pop(request_id).set_exception(payload)
                else:
                    self._requests.pop(request_id).set_result(payload)
        finally:
            self.close()
            while self._requests:
                self._requests.popitem()[1].set_exception(ChannelError("the channel is closed"))
            self._connection.close()

    def close(self) -> None:
        """Drop the unsent messages, and make `serve` return in both processes."""
        with self._lock:
            self.is_closed = True
        self._outgoing.shutdown(immediate=True)
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _run_call(self, method: Callable[[], object], request_id: int | None) -> None:
        try:
            result = method()
        except Exception as error:  # noqa: BLE001 - `_send_reply` logs it.
            result = Future[None]()
            result.set_exception(error)
        if isinstance(result, Future):
            result.add_done_callback(partial(self._send_reply, request_id))
        elif request_id is not None:
            self._queue_message(request_id, "", result)

    def _send_reply(self, request_id: int | None, future: Future[Any]) -> None:
        if error := future.exception():
            logger.error("A call between processes failed", exc_info=error)
        if request_id is not None:
            result = ChannelError("the remote method raised") if error else future.result()
            self._queue_message(request_id, "", result)

    def _queue_message(self, request_id: int | None, method_name: str, payload: object) -> None:
        """Queue a call or, with an empty `method_name`, a reply."""
        message = pickle.dumps((request_id, method_name, payload))
        try:
            self._outgoing.put_nowait(message)
        except Full, ShutDown:
            self.close()

    def _write_messages(self) -> None:
        with suppress(OSError, ShutDown):
            while True:
                self._connection.sendall(self._outgoing.get())

    def _read_messages(self) -> Iterator[Any]:
        # A process that is killed while writing leaves a truncated message.
        with (
            suppress(OSError, EOFError, pickle.UnpicklingError),
            self._connection.makefile("rb") as stream,
        ):
            while True:
                yield pickle.load(stream)
