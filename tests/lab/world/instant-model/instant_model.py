"""A model that streams back the size of the request, and nothing else.

The world's other model searches each prompt for orders. On a long one that takes more time than a proxy adds.
"""

from http.server import ThreadingHTTPServer

from model import Handler
from model_dialects import messages


class Instant(Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["x-api-key"] == "lab-model-key":
            self.stream(messages(str(len(body)))[1], wait=None, linger=0)
        else:
            self.refuse(401, "authentication_error", "invalid API key")

    def log_request(self, *_):
        """nginx has a line for each."""


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8021), Instant).serve_forever()
