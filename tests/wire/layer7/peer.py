"""An HTTP/2 peer that sends whatever a test asks, and reads only when told to."""

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection

from tests.wire.guard import connect


class Peer:
    def __init__(self, sock, client):
        self.socket, self.events = sock, []
        self.h2 = H2Connection(
            H2Configuration(client, validate_outbound_headers=False, normalize_outbound_headers=False)
        )
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def until(self, kind, stream=None):
        """Read on to the first such event, and forget it."""
        while True:
            for event in self.events:
                if isinstance(event, kind) and stream in (None, getattr(event, "stream_id", None)):
                    self.events.remove(event)
                    return event
            self.flush()
            data = self.socket.recv(1 << 18)
            if not data:
                raise ConnectionError(f"no {kind} among {self.events}")
            self.events += self.h2.receive_data(data)


class Client(Peer):
    def __init__(self, guard, host):
        context, self._host = guard.trust(), host
        context.set_alpn_protocols(["h2"])
        super().__init__(context.wrap_socket(connect(host, 443), server_hostname=host), client=True)

    def ask(self, path="/", headers=(), *, method="GET", authority=None, end=True):
        stream = self.h2.get_next_available_stream_id()
        named = {":method": method, ":scheme": "https", ":authority": authority or self._host, ":path": path}
        self.h2.send_headers(stream, [*named.items(), *headers], end_stream=end)
        return stream

    def status(self, stream):
        return int(dict(self.until(events.ResponseReceived, stream).headers)[b":status"])
