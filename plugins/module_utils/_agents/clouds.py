"""The clouds at which Claude Code can find its model: Amazon's Bedrock and Google's Vertex AI.

Where the model is follows from the variables that Claude Code itself reads, so the policy and the agent cannot differ.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .agent import Api

CLOUD_AGENT = "claude"
AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")  # the last is optional


@dataclass(frozen=True)
class Setting:
    """A variable that the sandbox's `env` must have. It becomes a part of a host's name, or of a path."""

    name: str
    pattern: str
    example: str


@dataclass(frozen=True)
class Cloud:
    region: Setting
    others: tuple[Setting, ...]
    api: Callable[..., Api]  # from the values of those, in their order
    other_regions: tuple[str, ...]  # how the variables begin that send one model to another region
    token: str  # the variable that users keep a bearer token in
    reads: str  # and the one from which the agent takes it
    signs: bool  # with AWS's keys, unless it is given a token
    variables: Mapping[str, str]


def _bedrock(region: str) -> Api:
    domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
    verbs = ("invoke", "invoke-with-response-stream", "count-tokens", "converse", "converse-stream")
    models = ("*", "arn:*%2F*")  # a `*` never stands for the slash in an ARN
    return Api(
        f"bedrock-runtime.{region}.{domain}", tuple(f"/model/{each}/{verb}" for each in models for verb in verbs)
    )


def _vertex(region: str, project: str) -> Api:
    wide = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    models = f"/v1/projects/{project}/locations/{region}/publishers/anthropic/models"
    host = wide.get(region, f"{region}-aiplatform") + ".googleapis.com"
    return Api(host, (f"{models}/*:rawPredict", f"{models}/*:streamRawPredict"))


# It then takes no other provider from a settings file, and does not try out models that it has not been asked for.
_MANAGED = {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}

CLOUDS = {
    "bedrock": Cloud(
        region=Setting("AWS_REGION", r"[a-z]{2,4}(-[a-z]{1,16}){1,2}-[0-9]{1,2}", "eu-west-1"),
        others=(),
        api=_bedrock,
        other_regions=("ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION",),
        token="AWS_BEARER_TOKEN_BEDROCK",
        reads="AWS_BEARER_TOKEN_BEDROCK",
        signs=True,
        variables={
            **_MANAGED,
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            # It has no setting that stops it from listing the account's profiles. Given no URL, it uses its own list.
            "AWS_ENDPOINT_URL_BEDROCK": "none",
        },
    ),
    "vertex": Cloud(
        region=Setting("CLOUD_ML_REGION", r"global|us|eu|[a-z]{2,16}-[a-z]{2,16}[0-9]{1,2}", "global"),
        others=(Setting("ANTHROPIC_VERTEX_PROJECT_ID", r"([a-z0-9.-]{1,63}:)?[a-z0-9][a-z0-9-]{0,29}", "my-project"),),
        api=_vertex,
        other_regions=("VERTEX_REGION_",),
        token="CLOUDSDK_AUTH_ACCESS_TOKEN",
        reads="ANTHROPIC_AUTH_TOKEN",
        signs=False,
        # With no sign-in of its own it looks for no metadata server, and sends the token that it is given.
        variables={**_MANAGED, "CLAUDE_CODE_USE_VERTEX": "1", "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1"},
    ),
}
CLOUD_KEYS = (*AWS_KEYS, *(cloud.token for cloud in CLOUDS.values()))
