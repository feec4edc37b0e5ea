"""Guard's folder as the host makes it for a new sandbox."""

from datetime import date

from airlock.protocol import guard_state


def new_state(folder):
    (folder / guard_state.SPENT).write_bytes(guard_state.spent_file(guard_state.Totals(), date.min))
    (folder / guard_state.NAMES).write_bytes(guard_state.NAMES_HEADER)
    return folder
