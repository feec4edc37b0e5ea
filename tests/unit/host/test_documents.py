"""Type-checked decoding, and a document's two copies."""

import enum
import errno
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from airlock.host import files, layout
from airlock.library.codec import WrongShape, decode

SECRET = "sk-hidden"


class Colour(enum.StrEnum):
    RED = "red"


@dataclass(frozen=True)
class Inner:
    name: str
    count: int = 0


@dataclass(frozen=True)
class Outer:
    items: tuple[Inner, ...] = ()
    values: Mapping[str, str] = field(default_factory=dict)
    time: float | None = None
    flag: bool = False
    colour: Colour = Colour.RED


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "it is not a mapping"),
        ({"items": SECRET}, "items is not a list"),
        ({"items": [None]}, "items[0] is not a mapping"),
        ({"items": [{"name": "a"}, {"count": 1}]}, "items[1].name is missing"),
        ({"items": [{"name": None}]}, "items[0].name is not text"),
        ({"items": [{"name": "a", "count": True}]}, "items[0].count is not a whole number"),
        ({"items": [{"name": "a", "count": 1.5}]}, "items[0].count is not a whole number"),
        ({"items": [{"name": "a", SECRET: 1}]}, "items[0] has an unknown field"),
        ({"values": {SECRET: [SECRET]}}, "values.* is not text"),
        ({"values": None}, "values is not a mapping"),
        ({"time": SECRET}, "time is not a number"),
        ({"time": float("nan")}, "time is not a number"),
        ({"flag": 1}, "flag is not true or false"),
        ({"colour": SECRET}, "colour is none of its choices"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_by_its_field_and_never_quoted(data, message):
    with pytest.raises(WrongShape) as refusal:
        decode(Outer, data)
    assert str(refusal.value) == message


def test_text_that_ansible_has_marked_unsafe_is_text():
    unsafe = type("AnsibleUnsafeText", (str,), {})
    assert decode(Inner, {"name": unsafe("a")}) == Inner("a")


@pytest.mark.parametrize("time", [None, 5, 5.5])
def test_a_number_may_be_whole_and_an_optional_value_null(time):
    assert decode(Outer, {"time": time, "items": [{"name": "a"}]}) == Outer((Inner("a"),), time=time)


@pytest.fixture
def path(monkeypatch, tmp_path):
    monkeypatch.setattr(layout, "STATE", tmp_path)
    files.save(path := tmp_path / "document.json", Inner("old"))
    return path


@pytest.mark.parametrize("was_damaged", [False, True])
@pytest.mark.parametrize("step", range(6))
def test_a_save_that_is_killed_at_any_step_leaves_the_old_or_the_new_and_no_new_damage(
    path, monkeypatch, step, was_damaged
):
    if was_damaged:
        path.write_text("")
    steps = iter(range(100))

    def fsync(descriptor):
        if next(steps) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(KeyboardInterrupt):
        files.save(path, Inner("new"))
        files.save(path, Inner("newer"))
    if not was_damaged or step:
        files.check(path, Inner)
    assert files.load(path, Inner).name in ("old", "new")
    assert not layout.spare(path).exists() or was_damaged or layout.spare(path).read_text().endswith(path.read_text())


@pytest.mark.parametrize("step", range(3))
def test_a_reader_that_meets_a_save_finds_no_damage(path, monkeypatch, step):
    read, steps = files.read, iter(range(100))

    def interrupted(path_read):
        if next(steps) == step:
            files.save(path, Inner("new"))
        return read(path_read)

    monkeypatch.setattr(files, "read", interrupted)
    files.check(path, Inner)
    assert files.load(path, Inner) == Inner("new")


def test_a_copy_that_the_disk_cannot_read_is_damage(path, monkeypatch):
    read_bytes = Path.read_bytes

    def failing(path_read):
        if path_read == path:
            raise OSError(errno.EIO, "Input/output error")
        return read_bytes(path_read)

    monkeypatch.setattr(Path, "read_bytes", failing)
    assert files.load(path, Inner) == Inner("old")
    with pytest.raises(files.Damaged, match="unreadable"):
        files.check(path, Inner)


def test_fields_that_only_a_later_release_knows_are_not_taken_for_damage(path):
    files.save(path, {"name": "a", "later": 1})
    with pytest.raises(files.TooNew):
        files.mend(path, Inner)
