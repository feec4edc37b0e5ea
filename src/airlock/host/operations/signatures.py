"""`require_signed_image`: an OpenSSH signature over an image's digest, by one of the boundary's signers."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from airlock.host.journal import EventType, HostEvent, Journal
from airlock.host.state.store import load_site
from airlock.library.backend import Failure
from airlock.library.profile import Sandbox

NAMESPACE = "airlock-image"  # so that the same key's signature on a commit or a file is of no use here
_PRINCIPAL = "image-signer"


def require_if_asked(journal: Journal, digest: str, sandbox: Sandbox) -> None:
    """Against the signers that the host has now."""
    if sandbox.guard.require_signed_image:
        require_signed(journal, digest, sandbox.guard.image_signatures, load_site().boundary.image_signers)


def require_signed(journal: Journal, digest: str, signatures: Sequence[str], signers: Sequence[str]) -> None:
    """Journal the outcome, and raise Failure unless the image is signed. Create the instance from this same digest."""
    key = signer_of(digest, signatures, signers)
    if key is None:
        journal.append("operator", HostEvent(EventType.IMAGE_REFUSED, subject=digest))
        raise Failure(
            f"require_signed_image: none of guard.image_signatures is a signature of the image {digest} by one of "
            f"guard_boundary.image_signers. If you trust this image, add the output of "
            f"`echo {digest} | ssh-keygen -Y sign -n {NAMESPACE} -f KEY`"
        )
    journal.append("operator", HostEvent(EventType.IMAGE_VERIFIED, f"signed by {key}", subject=digest))


def signer_of(digest: str, signatures: Sequence[str], signers: Sequence[str]) -> str | None:
    """The type and fingerprint of a trusted key that signed the digest."""
    with tempfile.TemporaryDirectory() as folder:
        allowed, candidate = Path(folder, "signers"), Path(folder, "signature")
        allowed.write_text("".join(f"{_PRINCIPAL} {key}\n" for key in signers))
        command = ["ssh-keygen", "-Y", "verify", "-n", NAMESPACE, "-I", _PRINCIPAL, "-f", allowed, "-s", candidate]
        for signature in signatures:
            candidate.write_text("".join(f"{line.strip()}\n" for line in signature.strip().splitlines()))
            for message in (f"{digest}\n", digest):  # as `echo` and as `printf` give it
                result = subprocess.run(list(map(str, command)), input=message, capture_output=True, text=True)
                if result.returncode == 0:
                    return result.stdout.strip().partition(" with ")[2]
    return None
