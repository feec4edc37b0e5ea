"""`python -m airlock.guard`: takes its descriptors from systemd, and its orders from the control socket."""

import asyncio
import functools
import gc
import os
import signal
import socket
import stat
import sys
from pathlib import Path

import uvloop

from airlock.protocol import control, to_line

from .io.listeners import Listeners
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
    try:
        guard = Guard(state, fifo)
    except (OSError, ValueError) as error:
        sys.exit(f"Guard cannot use its state in {state}: {error}")
    loop, listeners, stop = asyncio.get_running_loop(), Listeners(guard), asyncio.Event()
    loop.set_exception_handler(lambda _, context: guard.fault(context.get("exception") or Exception()))
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    for sock in sockets:
        if sock.family == socket.AF_UNIX and sock.getsockname().endswith("control.sock"):
            await asyncio.start_server(functools.partial(_serve_control, guard), sock=sock, limit=control.MAX_COMMAND)
        else:
            listeners.add(sock)
    syncing = asyncio.create_task(_keep_synced(guard))
    await asyncio.wait([syncing, asyncio.create_task(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
    await _exit(guard, syncing.exception() if syncing.done() else None)


async def _serve_control(guard: Guard, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while line := await reader.readline():
            writer.write(to_line(_execute(guard, line)))
            await writer.drain()
    except (OSError, ValueError):
        pass  # the sender has gone, or its line is longer than any command
    finally:
        writer.close()


def _execute(guard: Guard, line: bytes) -> control.Status:
    try:
        match control.parse_command(line):
            case control.Configure() as settings:
                guard.configure(settings)
            case control.Beat():
                guard.beat()
            case control.Cut():
                guard.cut()
    except ValueError as error:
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
    if error is None:
        guard.ledger.sync()
    else:
        print(f"Guard cannot store its state: {error}", file=sys.stderr, flush=True)
    os._exit(error is not None)  # an orderly exit would wait for look-ups, and unlink systemd's control socket


if __name__ == "__main__":
    main()
