"""The tests of `airlock cp` that depend on the guest's programs, again with BusyBox's."""

import shutil

import pytest

from tests.unit.host.test_copy import (  # noqa: F401 - pytest finds them here
    bench,
    sides,
    test_a_copy_in_that_is_cut_short_changes_nothing,
    test_a_file_that_shrinks_on_its_way_in_changes_nothing,
    test_a_file_that_tar_pads_or_cuts_replaces_nothing,
    test_a_special_file_in_the_target_stays,
    test_a_special_file_is_left_out_with_a_message_and_replaces_nothing,
    test_it_does_what_cp_does,
    test_the_callers_umask_counts,
)


@pytest.fixture(autouse=True)
def busybox(request):
    program, tools = shutil.which("busybox"), request.getfixturevalue("bench").tools
    assert program, "install the package busybox"
    for applet in ("sh", "tar", "mv", "rm", "mkdir", "chmod", "chown", "stat", "readlink", "head", "wc"):
        (tools / applet).symlink_to(program)
