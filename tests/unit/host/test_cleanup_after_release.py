"""What a caller left in a quarantined guest is ended once the guest is thawed, which is later than its release."""

import subprocess

import pytest

from airlock.host.operations import entry

# Neither waits. The first pause lifts the quarantine, and the guest takes its third command.
FAKES = {"sleep": "rm -f quarantine", "guest": "test ! -e quarantine && echo >> tries && test $(wc -l < tries) = 3"}


@pytest.mark.parametrize(("is_quarantined", "tries"), [(True, 3), (False, 1)])
def test_it_is_tried_again_only_after_a_quarantine(tmp_path, is_quarantined, tries):
    for name, script in FAKES.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    if is_quarantined:
        (tmp_path / "quarantine").touch()
    command = ["/bin/sh", "-c", entry._ONCE_THAWED, "quarantine", "guest"]
    subprocess.run(command, cwd=tmp_path, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, check=False)
    assert len((tmp_path / "tries").read_text()) == tries
