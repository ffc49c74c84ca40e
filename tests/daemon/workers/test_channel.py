import socket
import threading
from concurrent.futures import Future

import pytest

from streamd.daemon.workers.channel import MAX_QUEUED_MESSAGES, Channel, ChannelError


class Calculator:
    def __init__(self):
        self.deferred = Future()

    def divide(self, dividend, divisor):
        return dividend / divisor

    def get_deferred(self):
        return self.deferred

    def set_deferred(self, value):
        self.deferred.set_result(value)


def start_channel(connection, handler):
    channel = Channel(connection)
    thread = threading.Thread(target=channel.serve, args=[handler, lambda call: call()])
    thread.start()
    return channel, thread


@pytest.fixture
def channels():
    pairs = [start_channel(connection, Calculator()) for connection in socket.socketpair()]
    yield [channel for channel, _ in pairs]
    for channel, thread in pairs:
        channel.close()
        thread.join()


def test_results_errors_and_deferred_results_are_returned(channels):
    client, _ = channels
    deferred = client.request(Calculator.get_deferred)
    with pytest.raises(ChannelError, match="raised"):
        client.request(Calculator.divide, 1, 0).result(30)
    assert client.request(Calculator.divide, 6, divisor=3).result(30) == 2
    assert not deferred.done()
    client.send(Calculator.set_deferred, bytes(3_000_000))
    assert len(deferred.result(30)) == 3_000_000


def test_closing_fails_pending_and_later_requests(channels):
    client, server = channels
    pending = client.request(Calculator.get_deferred)
    server.close()
    assert isinstance(pending.exception(30), ChannelError)
    assert isinstance(client.request(Calculator.divide, 1, 1).exception(0), ChannelError)


def test_peer_that_never_reads_closes_channel_without_blocking():
    connection, unread_connection = socket.socketpair()
    with connection, unread_connection:
        channel = Channel(connection)
        for _ in range(2 * MAX_QUEUED_MESSAGES):
            channel.send(Calculator.set_deferred, bytes(10_000))
        assert channel.is_closed
