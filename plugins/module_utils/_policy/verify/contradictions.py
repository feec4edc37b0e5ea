"""What the verifier finds: places where enforcement would differ from what a document says."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from ..decide.question import Question


class Kind(enum.StrEnum):
    ALLOWED_AND_BLOCKED = "allowed_and_blocked"
    CREDENTIAL_OUTSIDE_POLICY = "credential_outside_policy"
    CREDENTIAL_UNDECLARED = "credential_undeclared"
    CREDENTIAL_CLASH = "credential_clash"
    MODEL_WITHOUT_EGRESS = "model_without_egress"
    MODEL_EXCEEDS_EGRESS = "model_exceeds_egress"
    HOST_OUTSIDE_ZONES = "host_outside_zones"
    LIMIT_ABOVE_BOUNDARY = "limit_above_boundary"
    LIMIT_ABOVE_TOTAL = "limit_above_total"
    LIMIT_WITHOUT_MODEL = "limit_without_model"
    PATH_NEVER_MATCHES = "path_never_matches"
    TRAFFIC_NOT_VISIBLE = "traffic_not_visible"
    TOOL_ALLOWED_AND_DENIED = "tool_allowed_and_denied"
    CANARY_ALLOWED = "canary_allowed"
    POLICY_WITH_TEMPLATE = "policy_with_template"
    TEMPLATE_INPUT = "template_input"
    PROFILE_NOT_COVERED = "profile_not_covered"
    UNRESOLVED_PRESET = "unresolved_preset"
    SECRET_OVER_PLAIN_HTTP = "secret_over_plain_http"
    GIT_PUSH_BYPASS = "git_push_bypass"
    DOWNLOAD_ONLY_CLASH = "download_only_clash"
    DOWNLOAD_ONLY_BYPASS = "download_only_bypass"


@dataclass(frozen=True)
class Contradiction:
    kind: Kind
    message: str  # the cause and the cure
    counterexample: Question | str  # a request that the Decider can replay, or a value
    origin: str = ""

    def __str__(self) -> str:
        return f"{self.origin}{': ' if self.origin else ''}{self.message} [{self.kind}: {self.counterexample}]"

    def data(self) -> dict[str, str]:
        return {name: str(value) for name, value in vars(self).items()}


class Contradictory(Exception):
    """Every contradiction that one verification found."""

    def __init__(self, contradictions: Iterable[Contradiction]) -> None:
        self.contradictions = tuple(dict.fromkeys(contradictions))
        super().__init__("\n".join(map(str, self.contradictions)))
