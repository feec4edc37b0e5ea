import subprocess

import pytest

from airlock.host.journal import Journal, Reader
from airlock.host.operations.signatures import require_signed, signer_of
from ansible_collections.airlock.sandbox.plugins.module_utils._backend.process import Failure

DIGEST, OTHER = "a1" * 32, "b2" * 32


class Key:
    def __init__(self, path, kind):
        subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", path], check=True)
        self.path, self.public = path, " ".join(path.with_suffix(".pub").read_text().split()[:2])

    def sign(self, message=f"{DIGEST}\n", namespace="airlock-image"):
        command = ["ssh-keygen", "-Y", "sign", "-n", namespace, "-f", self.path]
        return subprocess.run(command, input=message, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def trusted(tmp_path_factory):
    return Key(tmp_path_factory.mktemp("keys") / "trusted", "ed25519")


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Key(tmp_path_factory.mktemp("keys") / "stranger", "ecdsa")


def test_one_good_signature_among_others_is_enough(trusted, stranger):
    signatures = [stranger.sign(), trusted.sign(OTHER), trusted.sign()]
    assert signer_of(DIGEST, signatures, [trusted.public]).startswith("ED25519 key SHA256:")
    assert signer_of(DIGEST, signatures[:2], [trusted.public, stranger.public]).startswith("ECDSA key")


def test_the_digest_may_be_signed_with_or_without_a_newline(trusted):
    assert signer_of(DIGEST, [trusted.sign(DIGEST)], [trusted.public])


@pytest.mark.parametrize("line_end", ["\r\n", "\n    ", " \n"])
def test_a_signature_survives_being_pasted(trusted, line_end):
    assert signer_of(DIGEST, ["\n" + trusted.sign().replace("\n", line_end)], [trusted.public])


def test_anything_else_is_not_a_signature_of_the_image(trusted, stranger):
    good = trusted.sign()
    altered = good[:-45] + good[-45:-35].swapcase() + good[-35:]
    wrong = [stranger.sign(), trusted.sign(OTHER), trusted.sign(namespace="git"), altered, good[:100], "", "\0"]
    assert signer_of(DIGEST, wrong, [trusted.public]) is None
    assert signer_of(DIGEST, [], [trusted.public]) is None
    assert signer_of(DIGEST, [good], []) is None


def test_both_outcomes_are_journalled_and_a_refusal_says_how_to_sign(trusted, tmp_path):
    journal = Journal(tmp_path / "log", tmp_path / "anchor")
    require_signed(journal, DIGEST, [trusted.sign()], [trusted.public])
    with pytest.raises(Failure, match=f"echo {OTHER} \\| ssh-keygen -Y sign -n airlock-image"):
        require_signed(journal, OTHER, [trusted.sign()], [trusted.public])
    records = [(record["reason"], record["subject"]) for record in Reader(tmp_path / "log").read()]
    assert records == [("image_verified", DIGEST), ("image_refused", OTHER)]
