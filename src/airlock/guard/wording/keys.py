"""The words in which a key is refused. None of them quotes the request."""

from collections.abc import Sequence

from airlock.library.policy import LOGIN, SIGV4, Credential, Reason

from ..refusal import Refusal

_LOG_IN = "its owner must run `airlock login` on the host"
_WITHHELD = (
    " It stands for a token that Guard withheld, since it could not tell that the server issued it to this sandbox."
    " If it is for an image registry, the operator must add that registry to the credential's hosts."
)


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
