"""A flow is anything that Guard carries and a new policy can end: a request, a tunnel or a decrypted connection."""

from airlock.library.policy import Decider, Reason
from airlock.tokens import Spent

from .config import Config
from .counters import Counters, Quota
from .messages import Destination
from .refusal import Refusal, require


class Flow:
    outside = False  # it comes from the agent loop on the host, and not from the guest
    address = ""  # the one that was dialled; none through a proxy
    departed = False  # something of it may have left
    reconfigured = False
    status, model, spent = 0, "", Spent()  # for the journal

    def __init__(self, config: Config, counters: Counters, to: Destination) -> None:
        self.config, self.counters, self.to = config, counters, to
        self.quota = Quota(counters)

    @property
    def decider(self) -> Decider:
        return self.config.outside if self.outside else self.config.guest

    def reconfigure(self, config: Config) -> None:
        """Go on under `config`, or refuse."""
        self.config, self.reconfigured = config, True
        require(self.decider.dial(self.to.host, self.to.port, self.address))

    def depart(self, address: str) -> None:
        """The origin is connected, and nothing has been sent. The policy may have changed while it was dialled."""
        self.address = address
        if self.reconfigured and not self.decider.dial(self.to.host, self.to.port, address).allowed:
            raise Refusal(Reason.POLICY_CHANGED)

    def close(self) -> None:
        self.quota.close()
