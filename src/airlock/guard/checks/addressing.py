"""Gives each request one host, port and path, however it reached Guard. Every other name in it must be that host."""

import re

from airlock.library.policy import Reason, hosts

from ..inspectors.authority import split_authority, take_url
from ..inspectors.keys import presenting
from ..messages import Destination, Request
from ..refusal import Refusal
from ..wording.keys import missing
from .connection import check_name, check_server_name
from .stage import Listener, Stage

_TARGET = re.compile(r"/[^\x00-\x20\x7f]*|\*")


class Addressing(Stage):
    def request_head(self, head: Request) -> None:
        exchange = self.exchange
        url = None if head.target.startswith("/") else take_url(head)
        if exchange.listener is Listener.SHARED:
            exchange.to = exchange.to._replace(host=split_authority(head.authority)[0])
        elif exchange.listener is Listener.PROXY:
            if url is None or url.scheme != "http":
                raise Refusal(Reason.BAD_REQUEST, detail="The proxy takes CONNECT, and requests for http:// URLs.")
            exchange.to = url
        elif exchange.listener is Listener.BROKER:
            exchange.to, url = self._to_the_model(head), None
        if not _TARGET.fullmatch(head.target):
            raise Refusal(Reason.BAD_REQUEST, detail="The request's target is not a path.")
        head.authority = head.authority or hosts.destination(exchange.to.host, exchange.to.port)
        if head.authority != exchange.to.host:
            self._check_name(split_authority(head.authority)[0])
        if url:
            self._check_name(url.host)

    def _check_name(self, name: str) -> None:
        config, to = self.exchange.config, self.exchange.to
        if (route := self.exchange.decider.connect(to.host, to.port)).allowed:
            check_server_name(config, name, to, route.inspected)
        else:
            check_name(config, name)  # the next stage refuses the host itself, which says more than a mismatch would

    def _to_the_model(self, head: Request) -> Destination:
        """Make the request into one that a guest with a placeholder would send."""
        config = self.exchange.config
        if (model := config.revision.policy.model) is None:
            raise Refusal(Reason.HOST_NOT_ALLOWED, "the policy has no model")
        head.authority = hosts.destination(model.host, model.port).removesuffix(":443")
        for credential in config.outside.connect(model.host, model.port).credentials:
            if credential.name == model.credential:
                if (key := config.keyring.keys.get(credential.name)) is None:
                    raise missing(credential)
                head.headers = presenting(key.placeholder, head.headers, credential, model.host)
        return Destination(model.host, model.port, model.scheme)
