"""Renew a running Guard's address filter, after the host's resolvers or addresses have changed."""

from airlock.host.network import address_filter, units
from airlock.host.network.addresses import host_network
from airlock.host.operations.instance import Instance


def refilter(instance: Instance) -> None:
    """Until they stay as they are: joining a network changes one and then the other."""
    followed = ""
    while (facts := address_filter.host_facts(host_network())) != followed:
        if units.has_old_filter(instance.paths, facts):
            instance.switch(instance.store.stored_revision())
        followed = facts
