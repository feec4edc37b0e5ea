"""The view on a terminal. prompt_toolkit reads the keys, draws what changed, and puts the terminal back as it was.

Reading the host and deciding can both wait long, for a lock or for a Guard that is down. So each has a thread, and the
keys always work. Only the main thread changes the view.
"""

import asyncio
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import click
from prompt_toolkit import Application
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, Layout, Window
from prompt_toolkit.styles import Style

from airlock.cli._access import caller
from airlock.cli._watch import drawing
from airlock.cli._watch.deciding import carry_out, review
from airlock.cli._watch.feed import Feed
from airlock.cli._watch.lines import Piece
from airlock.cli._watch.selection import ALONE_SECONDS, Selection
from airlock.cli._watch.snapshot import Row, Snapshot
from airlock.host.operations.grants import Review
from airlock.library.backend import Failure
from airlock.library.compiler import Contradictory
from airlock.library.profile import Invalid
from airlock.text import printable

POLL_SECONDS = 1.0
STALE_SECONDS = 6

_QUIT = ("q", Keys.ControlC, Keys.SIGINT)
_NO_NOTICE = ("", "")


def run(name: str) -> None:
    """What was decided is printed afterwards, since the view leaves nothing on the screen."""
    with ThreadPoolExecutor(max_workers=1) as decider:
        view = _View(name, decider)
        with suppress(EOFError):  # the terminal was closed
            asyncio.run(view.run())
        if not all(each.done() for each in view.decisions):
            click.echo("Waiting for a decision to take effect.", err=True)
        for each in view.decisions:
            click.echo("\n".join(map(printable, _outcome(each)[1].splitlines())))


def _outcome(decision: Future[str]) -> Piece:
    try:
        return drawing.GOOD, decision.result()
    except (Failure, Invalid, Contradictory, OSError) as error:
        return drawing.BAD, str(error)


class _View:
    def __init__(self, name: str, decider: ThreadPoolExecutor) -> None:
        self._name, self._decider = name, decider
        self._selection = Selection(may_decide=caller() is None)
        self._snapshot: Snapshot | None = None
        self._read_at, self._is_stale = time.monotonic(), False
        self._read_again = threading.Event()
        self._unreviewed: Row | None = None  # for the thread that reads
        self._has_read_notice = True
        self.decisions: list[Future[str]] = []
        keys = KeyBindings()
        keys.add(Keys.Any, eager=True)(self._press)
        self._app: Application[None] = Application(
            Layout(Window(FormattedTextControl(self._draw, show_cursor=False))),
            Style.from_dict(drawing.STYLES),
            key_bindings=keys,
            full_screen=True,
            terminal_size_polling_interval=None,
        )
        self._app.ttimeoutlen = 0.1  # how long Esc may be the start of another key

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            self._loop.add_signal_handler(ending, self._quit)
        self._loop.set_exception_handler(lambda _, context: self._quit(context.get("exception")))
        await self._app.run_async(pre_run=self._start, set_exception_handler=False)

    def _start(self) -> None:
        threading.Thread(target=self._keep_reading, args=[click.get_current_context()], daemon=True).start()
        self._tick()

    def _quit(self, error: BaseException | None = None) -> None:
        if self._app.future and not self._app.future.done():
            self._app.exit(exception=error) if error else self._app.exit()

    def _soon(self, call: Callable[..., object], *arguments: object) -> None:
        """From another thread."""
        with suppress(RuntimeError):  # the view has ended
            self._loop.call_soon_threadsafe(call, *arguments)

    def _keep_reading(self, context: click.Context) -> None:
        feed = Feed(self._name)
        try:
            with context.scope(cleanup=False):  # which knows who the caller is
                while True:
                    self._read_again.clear()
                    if row := self._unreviewed:
                        self._soon(self._reviewed, row, review(row))
                    self._soon(self._take, feed.read())
                    self._read_again.wait(POLL_SECONDS)
        except Exception as error:  # or the view would go on, and look live
            self._soon(self._quit, error)

    def _take(self, snapshot: Snapshot) -> None:
        if snapshot != self._snapshot or self._is_stale:
            self._app.invalidate()
        self._snapshot, self._read_at, self._is_stale = snapshot, time.monotonic(), False

    def _reviewed(self, row: Row, found: Review) -> None:
        self._selection.reviewed(row, found)
        self._unreviewed = self._selection.unreviewed
        self._app.invalidate()

    def _tick(self) -> None:
        self._loop.call_later(POLL_SECONDS, self._tick)
        if time.monotonic() - self._read_at > STALE_SECONDS:
            self._is_stale = True
            self._app.invalidate()
        self._decide_if_due()

    def _press(self, event: KeyPressEvent) -> None:
        key = event.key_sequence[0].key
        if key in _QUIT:
            self._quit()
            return
        self._has_read_notice = all(each.done() for each in self.decisions)
        self._selection.press(key.value if isinstance(key, Keys) else key, time.monotonic())
        self._unreviewed = self._selection.unreviewed
        if self._unreviewed:
            self._read_again.set()
        self._loop.call_later(ALONE_SECONDS + 0.01, self._decide_if_due)

    def _decide_if_due(self) -> None:
        chosen = self._selection.chosen
        if decision := self._selection.due(time.monotonic()):
            self._has_read_notice = False
            self.decisions.append(self._decider.submit(carry_out, decision))
            self.decisions[-1].add_done_callback(lambda _: self._soon(self._decided))
        if chosen is not self._selection.chosen:
            self._app.invalidate()

    def _decided(self) -> None:
        self._read_again.set()
        self._app.invalidate()

    def _notice(self) -> Piece:
        if not all(each.done() for each in self.decisions):
            return drawing.WARNING, "Putting the decision in force…"
        if self._is_stale:
            return drawing.BAD, f"This is {time.monotonic() - self._read_at:.0f} s old: the host is slow to answer."
        return _NO_NOTICE if self._has_read_notice else _outcome(self.decisions[-1])

    def _draw(self) -> StyleAndTextTuples:
        if not self._snapshot:
            return [(drawing.FAINT, "Reading the sandboxes. q quits.")]
        size, now = self._app.output.get_size(), time.monotonic()
        self._selection.offer(self._snapshot.rows, now)
        lines, is_whole = drawing.draw(
            self._snapshot, self._selection, self._notice(), self._name, size.columns, size.rows
        )
        self._selection.drawn(is_whole, now)
        return [piece for line in lines for piece in [*line, ("", "\n")]]
