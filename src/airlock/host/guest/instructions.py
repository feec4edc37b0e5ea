"""What an agent is told of its sandbox, and the `airlock` command with which it finds out more."""

from airlock import briefing
from airlock.library.policy import Revision, link

from .shell import Call, script_text

_COMMAND = "/etc/airlock/command.sh"
_MOST_HOSTS = 40  # the text is part of every request to the model

_TEXT = """\
# You are in an Airlock sandbox

You may install software here, and use `sudo`. A proxy outside the sandbox decides what the network reaches, and
nothing in here can change that. It allows:

```
{reach}
```

Any other name does not resolve. A failed look-up, a reset connection or a 403 is usually that policy, and no fault of
the network: do not retry it, and do not look for a way round it.

- `airlock denials` shows what was refused, and why.
- `{ask}` asks a person for a host. Tell the user that you asked, and go on with other work.
- `airlock status` shows all that is allowed now, and what has been granted since this was written.

API keys in the environment are placeholders, which work as they are at their own hosts. Do not ask for the real ones.
"""
_LOGIN = "So are your login's tokens. Only the user can log in again, with `airlock login` outside the sandbox.\n"


def text(revision: Revision) -> str:
    """Markdown. Grants are left out, since they come and go while the guest is not written to."""
    told = _TEXT.format(reach="\n".join(briefing.allowed(revision, _MOST_HOSTS)), ask=briefing.HOW_TO_ASK)
    return told + _LOGIN if revision.token_hosts else told


def command(revision: Revision) -> tuple[Call, ...]:
    """Installs it, unless the image has a program of that name."""
    script = script_text("command.sh")
    script = script.replace("@GATE@", revision.link.gate).replace("@PORT@", str(link.PROXY_PORT))
    return ("put", _COMMAND, "755", script), ("offer", "/usr/local/bin/airlock", _COMMAND)
