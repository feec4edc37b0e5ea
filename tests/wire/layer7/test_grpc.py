"""Real gRPC on both sides of Guard. Messages are plain bytes, so nothing needs compiling."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.unit.inspectors.helpers import GRAPHQL, MCP
from tests.wire.guard import placeholder
from tests.wire.layer7.servers import GRPC, certificate, intercept
from tests.wire.world import DEADLINE

HOST, KEY = "rpc.test", "real-key-7b1d93aa60"


class Service:
    def __init__(self):
        self.metadata, self.cancelled = [], threading.Event()

    def echo(self, message, context):
        self.metadata.append(dict(context.invocation_metadata()))
        context.set_trailing_metadata([("size", str(len(message)))])
        return message

    def reveal(self, _, context):
        shown = dict(context.invocation_metadata())["authorization"]
        context.set_trailing_metadata([("shown", shown)])
        return shown.encode()

    def fail(self, _, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")

    def chat(self, messages, context):
        context.add_callback(self.cancelled.set)
        yield b"welcome"
        for message in messages:
            if message == b"stop":
                context.abort(grpc.StatusCode.ABORTED, "stopped")
            yield message

    def handler(self):
        unary = {"Echo": self.echo, "Wipe": self.echo, "Reveal": self.reveal, "Fail": self.fail}
        methods = {name: grpc.unary_unary_rpc_method_handler(run) for name, run in unary.items()}
        return grpc.method_handlers_generic_handler(
            "Lab", methods | {"Chat": grpc.stream_stream_rpc_method_handler(self.chat)}
        )


@pytest.fixture
def service(world, tmp_path):
    service, pem = Service(), certificate(tmp_path, HOST).read_bytes()
    server = grpc.server(ThreadPoolExecutor(8), [service.handler()])
    server.add_secure_port(f"{GRPC}:443", grpc.ssl_server_credentials([(pem, pem)]))
    server.start()
    world.dns.records[HOST] = [GRPC]
    yield service
    server.stop(0).wait()


@pytest.fixture
def channel(guard, service):
    rules = [{"host": HOST, "paths": [f"/Lab/{name}" for name in ("Echo", "Reveal", "Fail", "Chat")]}]
    intercept(guard, HOST, {"rpc": KEY}, http=rules, mcp=MCP, graphql=GRAPHQL)
    trust = grpc.ssl_channel_credentials(guard.authority.certificate.encode())
    with grpc.secure_channel(f"{HOST}:443", trust, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


def call(channel, method, message=b"", key=None):
    metadata = [("authorization", f"Bearer {key}")] if key else []
    return channel.unary_unary(f"/Lab/{method}").with_call(message, DEADLINE, metadata)


def failure(channel, method, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(channel, method, **options)
    return caught.value


@pytest.mark.parametrize("size", [0, 10, 3 << 20])
def test_a_call_returns_its_message_and_trailers(channel, size):
    message, details = call(channel, "Echo", b"m" * size)
    assert (message, details.trailing_metadata()) == (b"m" * size, (("size", str(size)),))


def test_an_error_keeps_its_status_and_words(channel):
    error = failure(channel, "Fail")
    assert (error.code(), error.details()) == (grpc.StatusCode.NOT_FOUND, "no such thing")


def test_a_denied_method_says_why_and_the_channel_goes_on(channel, service):
    error = failure(channel, "Wipe")
    assert error.code() == grpc.StatusCode.PERMISSION_DENIED and "path_not_allowed" in error.details()
    assert not service.metadata
    assert call(channel, "Echo", b"a")[0] == b"a"


def test_a_stream_runs_both_ways_at_once_and_the_server_may_speak_first_and_end_it(channel):
    outgoing = queue.Queue()
    incoming = channel.stream_stream("/Lab/Chat")(iter(outgoing.get, None), DEADLINE)
    assert next(incoming) == b"welcome"
    for message in (b"{" * 0x7B00, b"", b"re", b"x" * (1 << 20)):
        outgoing.put(message)
        assert next(incoming) == message
    outgoing.put(b"stop")
    with pytest.raises(grpc.RpcError, match="stopped"):
        next(incoming)
    outgoing.put(None)


def test_cancelling_a_stream_reaches_the_server_and_spares_the_others(channel, service):
    outgoing = queue.Queue()
    first, second = (
        channel.stream_stream("/Lab/Chat")(iter(each.get, None), DEADLINE) for each in (queue.Queue(), outgoing)
    )
    assert next(first) == next(second) == b"welcome"
    first.cancel()
    assert service.cancelled.wait(DEADLINE)
    outgoing.put(b"still here"), outgoing.put(None)
    assert list(second) == [b"still here"]


def test_more_calls_at_once_than_a_connection_has_streams_all_finish(channel):
    messages = [b"%d" % number for number in range(300)]
    futures = [channel.unary_unary("/Lab/Echo").future(message, DEADLINE) for message in messages]
    assert [future.result() for future in futures] == messages


def test_a_placeholder_is_swapped_and_the_key_never_comes_back(channel, service):
    call(channel, "Echo", key=placeholder("rpc"))
    assert failure(channel, "Echo", key="a-strangers-key").code() == grpc.StatusCode.PERMISSION_DENIED
    assert [seen["authorization"] for seen in service.metadata] == [f"Bearer {KEY}"]
    message, details = call(channel, "Reveal", key=placeholder("rpc"))
    assert message.startswith(b"Bearer ") and KEY[4:].encode() not in message
    assert details.trailing_metadata() == (("shown", f"Bearer {placeholder('rpc')}"),)
