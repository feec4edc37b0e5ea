"""What the plan says of `l7.git`, and of a token for GitHub."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..decide.l7 import git_hosts, git_push
from ..schema import github, hosts
from ..schema.l7 import GitRule
from ..schema.revision import Revision
from .reach import Access

_OTHER = "another_name"


def more_git(mine: Revision, other: Revision | None) -> Iterator[Access]:
    """A revision with no rule for the host is covered by `unruled`; against no sandbox, all that passes is new."""
    for rule in mine.l7.git:
        theirs = [each for each in other.l7.git if each.host == rule.host] if other else []
        if other and not theirs:
            continue
        if not (rule.push or git_push(theirs, rule.repository).allowed):  # a gain of a push says as much
            yield Access("git", f"LFS uploads to {rule.host}/{rule.repository}", rule.origin)
        for ref in rule.push:
            if not git_push(theirs, rule.repository, ref.replace("*", _OTHER)).allowed:
                yield Access("git", f"push {ref} to {rule.host}/{rule.repository}", rule.origin)
        # A rule with no id allows all that it would with this one's.
        narrowed = [replace(each, repository_id=each.repository_id or rule.repository_id) for each in theirs]
        known = {text for each in narrowed for text in _pull_requests(each)}
        yield from (Access("git", text, rule.origin) for text in _pull_requests(rule) if text not in known)


def unruled(revision: Revision) -> Iterator[Access]:
    """What a sandbox has without these rules."""
    for host, own in sorted({(host, host == rule.host) for host, rule in git_hosts(revision)}):
        yield Access("git", f"any {'push' if own else 'write'} to {host}")


def git_notes(revision: Revision) -> Iterator[str]:
    if hosts.index_of(revision.l7.download_only).find(github.GIT):
        for item in (item for item in revision.policy.credentials if github.GIT in item.hosts):
            yield (
                f"GitHub is download-only, so the credential {item.name} can clone and read the REST API, and no more;"
                " for git push and gh, take GitHub out of download_only, and let l7.git say what may be pushed"
            )


def _pull_requests(rule: GitRule) -> Iterator[str]:
    if rule.pull_requests:
        yield f"open pull requests in {rule.host}/{rule.repository}"
        anywhere = "any repository that the token reaches, since no repository_id is given"
        yield f"open pull requests by GraphQL in {rule.repository_id or anywhere}"
