"""`python -m airlock.guard`: takes its descriptors from systemd, and its orders from the control socket."""

import asyncio
import functools
import gc
import os
import signal
import socket
import stat
import sys
from collections.abc import Callable
from pathlib import Path

import uvloop

from airlock.protocol import control, guard_state, to_line

from .io.listeners import Listeners
from .records.state_file import Damaged, read_whole
from .server import Guard

SYNC_SECONDS = 1
_FIRST_DESCRIPTOR = 3


def main() -> None:
    passed = range(_FIRST_DESCRIPTOR, _FIRST_DESCRIPTOR + int(os.environ.get("LISTEN_FDS", "0")))
    fifos = [fd for fd in passed if stat.S_ISFIFO(os.fstat(fd).st_mode)]
    if len(fifos) != 1 or "STATE_DIRECTORY" not in os.environ:
        sys.exit("Guard needs its sockets, one FIFO and a state directory from systemd: start airlock-guard@NAME")
    sockets = [socket.socket(fileno=fd) for fd in passed if fd not in fifos]
    gc.freeze()  # what the imports made is never garbage, so the collector need not walk it
    uvloop.run(_serve(Path(os.environ["STATE_DIRECTORY"]), fifos[0], sockets))


async def _serve(state: Path, fifo: int, sockets: list[socket.socket]) -> None:
    (commands,) = (sock for sock in sockets if sock.family == socket.AF_UNIX and _is_control(sock))
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    try:
        guard = Guard(state, fifo)
    except Damaged:
        await _serve_commands(commands, functools.partial(_refuse, state))
        await stop.wait()  # for ever, with no guest's socket served
    except OSError as error:
        sys.exit(f"Guard cannot use its state in {state}: {error}")
    loop.set_exception_handler(lambda _, context: guard.fault(context.get("exception") or Exception()))
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    await _serve_commands(commands, functools.partial(_execute, guard, stop))
    listeners = Listeners(guard)
    for sock in sockets:
        if sock is not commands:
            listeners.add(sock)
    syncing = asyncio.create_task(_keep_synced(guard))
    await asyncio.wait([syncing, asyncio.create_task(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
    await _exit(guard, syncing.exception() if syncing.done() else None)


def _is_control(sock: socket.socket) -> bool:
    return str(sock.getsockname()).endswith("control.sock")


async def _serve_commands(sock: socket.socket, answer: Callable[[bytes], control.Status]) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while line := await reader.readline():
                writer.write(to_line(answer(line)))
                await writer.drain()
        except (OSError, ValueError):
            pass  # the sender has gone, or its line is longer than any command
        finally:
            writer.close()

    await asyncio.start_server(serve, sock=sock, limit=control.MAX_COMMAND)


def _refuse(state: Path, _command: bytes) -> control.Status:
    """A Guard whose files are damaged only says so. Once they are repaired it ends, and systemd starts another."""
    try:
        for name, fault_in in guard_state.FAULTS.items():
            read_whole(state / name, fault_in)
    except Damaged as damaged:
        return control.Status(error=str(damaged.strerror))
    os._exit(0)


def _execute(guard: Guard, stop: asyncio.Event, line: bytes) -> control.Status:
    """With a file that is no longer whole it renews nothing and gives no figures, and leaves the rest to the next."""
    try:
        guard.ledger.verify()
        guard.names.verify()
    except OSError as error:
        stop.set()
        return control.Status(error=f"Guard cannot use its state: {error.strerror}")
    try:
        match control.parse_command(line):
            case control.Configure() as settings:
                guard.configure(settings)
            case control.Beat():
                guard.beat()
            case control.Cut():
                guard.cut()
    except (ValueError, OSError) as error:
        return guard.status(str(error)[:256])
    return guard.status()


async def _keep_synced(guard: Guard) -> None:
    """Guard stops if its state cannot be stored."""
    stored = None
    while True:
        await asyncio.sleep(SYNC_SECONDS)
        if (now := (guard.ledger.cells.tolist(), len(guard.names))) != stored:
            await asyncio.to_thread(guard.ledger.sync)
            await asyncio.to_thread(guard.names.sync)
            stored = now


async def _exit(guard: Guard, error: BaseException | None) -> None:
    await guard.close()
    try:
        guard.ledger.sync()
    except OSError as failure:
        error = failure
    if error:
        print(f"Guard cannot store its state: {error}", file=sys.stderr, flush=True)
    os._exit(error is not None)  # an orderly exit would wait for look-ups, and unlink systemd's control socket


if __name__ == "__main__":
    main()
