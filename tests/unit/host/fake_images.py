"""Prepared images over the in-memory backend. Building, finding and sweeping them is real."""

from airlock.host.backends.interface import Power
from airlock.host.guest import agents
from airlock.host.operations import spares


class FakeImages:
    def __init__(self, backends, monkeypatch):
        """It becomes the `images` of `backends`, a two_sandboxes.Backends."""
        self._backends, self.base, self.protected = backends, "a" * 64, set()
        self.built, self.taken, self.carried = [], [], []
        backends.images, backends.image_digest = self, lambda image, virtual: (self.base, self.base)
        monkeypatch.setattr(agents, "export_agent", lambda shell, agent, archive: archive.write_text(agent))
        monkeypatch.setattr(agents, "import_agent", lambda shell, agent, archive: self.carried.append(shell.name))
        monkeypatch.setattr(spares, "refill_later", spares.refill)

    def instances(self):
        return [name for name, each in self._backends.by_name.items() if each.state]

    def local_digest(self, image):
        return self.base

    def is_protected(self, name):
        return name in self.protected

    def keep(self, builder, name):
        self.built.append(name)
        self._backends.created.remove(builder)
        self._rename(builder, name)

    def copy(self, image, machine):
        assert self._backends.power(image) is Power.STOPPED
        self._backends.create(machine)

    def make_spare(self, image, draft, name):
        assert self._backends.power(image) is Power.STOPPED
        self._backends.by_name[name].state = Power.STOPPED

    def take(self, spare, machine):
        if is_there := bool(self._backends.power(spare)):
            self.taken.append(machine.name)
            self._backends.delete(spare)
            self._backends.create(machine)
        return is_there

    def _rename(self, name, new_name):
        assert self._backends.power(name) is Power.STOPPED
        self._backends.by_name[new_name] = self._backends.by_name.pop(name)
