"""The words in which a key is refused. None of them quotes the request."""

from collections.abc import Sequence
from typing import Protocol

from airlock.library.policy import LOGIN, SIGV4, Credential, Reason

from ..issued import WITHHELD, Key
from ..refusal import Refusal

_LOG_IN = "its owner must run `airlock login` on the host"
_WITHHELD = (
    " It stands for a token that Guard withheld, since it could not tell that the server issued it to this sandbox."
    " If it is for an image registry, the operator must add that registry to the credential's hosts."
)


class _Keyring(Protocol):
    keys: dict[str, Key]
    placeholders: dict[bytes, str]


def unknown(
    where: str, value: bytes, fitting: Sequence[Credential], bound: Sequence[Credential], keyring: _Keyring
) -> Refusal:
    """The likeliest cause, when a place that takes one of the `fitting` keys holds something else."""
    for credential in fitting:
        if credential.name not in keyring.keys and credential.type != LOGIN:
            return missing(credential)
    for pattern, name in keyring.placeholders.items():
        if pattern in value and name and all(name != credential.name for credential in fitting):
            return misplaced(name)
    return foreign(where, bound, withheld=WITHHELD.encode() in value)


def foreign(where: str, bound: Sequence[Credential], withheld: bool = False) -> Refusal:
    if any(credential.type == LOGIN for credential in bound):
        rule = f"only the login that the host keeps may be used here; to make one, {_LOG_IN}"
    elif bound:
        rule = f"only the value of {' or '.join(f'${each.from_env}' for each in bound)} may be presented here"
    else:
        rule = "this host is download-only, so send no credential, or have the operator bind one to it"
    return Refusal(Reason.FOREIGN_KEY, rule, detail=f"In {where}.{_WITHHELD * withheld}")


def misplaced(credential: str) -> Refusal:
    """No name is an issued token."""
    subject = f"credential {credential} is not bound to" if credential else "that token was not issued for"
    return Refusal(Reason.PLACEHOLDER_MISPLACED, f"{subject} this host, header or part of the URL")


def in_query() -> Refusal:
    rule = "only a read takes a key in its query, and not beside a semicolon; send it in a header"
    return Refusal(Reason.PLACEHOLDER_MISPLACED, rule)


def missing(credential: Credential) -> Refusal:
    if credential.from_command:
        detail = "Its command has given no value yet. On the host, `airlock status` says why."
    else:
        detail = f"The operator must set {credential.from_env} to one line of text, and run the playbook again."
    return Refusal(Reason.SECRET_MISSING, f"credential {credential.name}", detail=detail)


def wrong_type(credential: Credential) -> Refusal:
    if credential.type == SIGV4:
        rule = f"credential {credential.name} only signs requests; use an AWS SDK, or curl --aws-sigv4"
    else:
        rule = f"this request is signed for AWS, so the operator must give credential {credential.name} type: {SIGV4}"
    return Refusal(Reason.PLACEHOLDER_MISPLACED, rule)


def no_login(pending: bool = False) -> Refusal:
    rule = "the login must first be confirmed, where `airlock login` runs" if pending else f"to log in, {_LOG_IN}"
    return Refusal(Reason.LOGIN_REQUIRED, rule)
