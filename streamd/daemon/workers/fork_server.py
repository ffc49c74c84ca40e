"""A single-threaded process that forks the workers.

The main process cannot safely fork once it has threads. Unlike with multiprocessing's fork server,
a new interpreter, nothing is imported twice, and all processes share the memory of the libraries.
"""

import gc
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

logger = logging.getLogger(__name__)

_REAP_INTERVAL_S = 1.0
_MAIN_PROCESS_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
"""A terminal or systemd sends these to every process, but the main one directs the shutdown."""


class ForkServer:
    """Create it before any thread starts. It kills its workers when the main process ends.

    `run_worker` runs in each worker, with its socket.
    """

    def __init__(self, run_worker: Callable[[socket.socket], None]) -> None:
        self._requests, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        gc.freeze()  # A collection would write to every object, and so copy the shared pages.
        self.pid = os.fork()
        if self.pid == 0:
            self._requests.close()
            _run_and_exit(lambda: _serve_requests(server_socket, run_worker))
        server_socket.close()

    def start_worker(self) -> socket.socket:
        """Return the socket of a new worker. If none can be started, the socket reads EOF."""
        main_socket, worker_socket = socket.socketpair()
        with worker_socket:
            try:
                socket.send_fds(self._requests, [b"fork"], [worker_socket.fileno()])
            except OSError:
                logger.critical("The fork server has died; restart the daemon")
        return main_socket

    def close(self) -> None:
        """End the server and the remaining workers, and wait for them."""
        self._requests.close()
        os.waitpid(self.pid, 0)


def _serve_requests(requests: socket.socket, run_worker: Callable[[socket.socket], None]) -> None:
    worker_pids: set[int] = set()

    def reap_workers() -> None:
        for pid in worker_pids.copy():
            reaped_pid, status = os.waitpid(pid, os.WNOHANG)
            if reaped_pid:
                worker_pids.remove(pid)
                if os.WIFSIGNALED(status):
                    cause = signal.strsignal(os.WTERMSIG(status))
                    logger.error("A signal ended a worker", extra={"pid": pid, "signal": cause})

    def start_worker(descriptor: int) -> None:
        requests.close()
        run_worker(socket.socket(fileno=descriptor))

    for signal_number in _MAIN_PROCESS_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    requests.settimeout(_REAP_INTERVAL_S)
    while True:
        reap_workers()
        with suppress(TimeoutError):
            if not (descriptors := socket.recv_fds(requests, 16, 1)[1]):
                break
            try:
                if (pid := os.fork()) == 0:
                    _run_and_exit(partial(start_worker, descriptors[0]))
                worker_pids.add(pid)
            except OSError as error:
                logger.error("A worker cannot be started", extra={"cause": str(error)})
            os.close(descriptors[0])
    for pid in worker_pids:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _run_and_exit(function: Callable[[], None]) -> NoReturn:
    """Run `function` in a forked process, which must never return into its parent's code."""
    try:
        function()
    except BaseException:
        logger.critical("Crashed", exc_info=True)
        os._exit(1)
    os._exit(0)
