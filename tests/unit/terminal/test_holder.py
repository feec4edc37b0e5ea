"""Real holders of commands on this machine, with a guest's own scripts where those matter."""

import select
import shutil
import sys

import pytest

from airlock.host.operations import entry
from airlock.terminal import holders, messages
from tests.lab.driver import eventually


@pytest.fixture
def hold(tmp_path):
    """Isolated mode would hide this checkout from the holder."""
    started = []
    launcher = ("sh", "-c", f'shift; PYTHONPATH={":".join(sys.path)} exec "$0" "$@"')

    def start(*command, outlives=True):
        address = tmp_path / "1.sock" if outlives else None
        cleanup = ["touch", str(tmp_path / "cleaned")]
        client, process = holders.start(command, cleanup, address=address, about={"key": "k"}, launcher=launcher)
        started.append(process)
        return client, address

    yield start
    for process in started:
        process.kill()
        process.communicate()


def read_until(client, wanted):
    """The output up to some text, or up to a kind of message, with what that carries."""
    output = b""
    while len(wanted) == 1 or wanted not in output:
        assert select.select([client], [], [], 30)[0], output
        kind, data = client.receive()
        output += data
        if kind == wanted:
            break
        assert kind == messages.OUTPUT, (kind, output)
    return output


def test_the_newest_client_gets_the_screen_and_the_program_is_told_to_draw(hold):
    first, address = hold("sh", "-c", "trap 'stty size' WINCH; echo ready; while :; do sleep 0.05; done")
    read_until(first, b"ready")
    second = holders.attach(address)
    read_until(first, messages.REPLACED)
    assert b"ready" in read_until(second, b"24 80")
    assert holders.describe(address) == {"key": "k", "attached": True, "ended": False}


def test_a_command_that_ends_unwatched_keeps_its_output_and_status_for_one_client(hold, tmp_path):
    client, address = hold("sh", "-c", "read _; seq 200000; exit 3")
    client.send(messages.INPUT, b"\n")
    client.socket.close()
    eventually(lambda: holders.describe(address)["ended"])
    client = holders.attach(address)
    assert read_until(client, messages.EXITED).endswith(b"200000\r\n3 ")
    client.send(messages.SEEN)
    eventually(lambda: holders.is_gone(address))
    assert not (tmp_path / "cleaned").exists()


@pytest.mark.parametrize("closes", [False, True])
def test_an_ending_that_was_sent_and_never_read_is_kept(hold, closes):
    first, address = hold("sh", "-c", "echo last; exit 3")
    eventually(lambda: holders.describe(address)["ended"])
    if closes:
        first.socket.close()
    assert read_until(holders.attach(address), messages.EXITED).endswith(b"last\r\n3 ")


def test_a_large_paste_arrives_whole_while_the_program_writes(hold):
    client, _ = hold("sh", "-c", "stty raw -echo; echo ready; head -c 1000000; echo done")
    read_until(client, b"ready\n")
    client.send(messages.INPUT, b"p" * 1_000_000)
    echoed = b""
    while not echoed.endswith(b"done\n"):
        readable, writable, _ = select.select([client], [client] * bool(client.queued), [], 30)
        assert readable or writable
        client.flush()
        echoed += client.receive()[1] if readable else b""
    assert echoed == b"p" * 1_000_000 + b"done\n"


@pytest.mark.parametrize("outlives", [False, True])
def test_a_command_is_cleaned_up_once_nobody_can_reach_it(hold, tmp_path, outlives):
    client, address = hold("sh", "-c", "echo ready; exec sleep 60", outlives=outlives)
    read_until(client, b"ready")
    client.socket.close()
    if address:
        eventually(lambda: not holders.describe(address)["attached"])
        assert not (tmp_path / "cleaned").exists()
        address.unlink()
    eventually((tmp_path / "cleaned").exists)


@pytest.mark.parametrize("shell", ["dash", "bash", "busybox"])
@pytest.mark.parametrize("way", ["Ctrl-Z", "SIGSTOP"])
def test_a_command_that_stops_goes_on_for_this_client_or_the_next(hold, tmp_path, shell, way):
    (tmp_path / "sh").symlink_to(shutil.which(shell))
    work = 'echo ready; while read -r line; do [ "$line" ] || exit 148; eval "$line"; done'
    scripts = (entry._script("enter"), "airlock", "tag", "root", "yes", entry._script("launch"))
    client, address = hold("sh", "-c", 'exec "$@" 2>&1', "-", f"{tmp_path}/sh", "-c", *scripts, "/", "sh", "-c", work)
    read_until(client, b"ready")
    for turn in range(3):
        client.send(messages.INPUT, b"\x1a" if way == "Ctrl-Z" else b"kill -STOP 0\n")
        read_until(client, messages.SUSPENDED)
        if turn == 1:
            client = holders.attach(address)
        else:
            client.send(messages.RESUME, holders.terminal_size())
        client.send(messages.INPUT, b"echo back-$((%d + 10))\n" % turn)
        read_until(client, b"back-%d" % (turn + 10))
    client.send(messages.INPUT, b"\n")
    assert read_until(client, messages.EXITED).endswith(b"148 ")
