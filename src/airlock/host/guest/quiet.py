"""Keeps a stock image from causing denials of its own, so that each one in the journal is something that a user did."""

from .shell import Call

# They call out unasked. Time servers are out of reach under any policy, since Guard carries no UDP.
_UNITS = (
    *("systemd-timesyncd.service", "chrony.service", "chronyd.service", "ntpsec.service"),
    *("apt-daily.timer", "apt-daily-upgrade.timer", "dnf-makecache.timer", "dnf5-makecache.timer"),
    *("motd-news.timer", "update-notifier-download.timer", "update-notifier-motd.timer", "fwupd-refresh.timer"),
    *("apt-news.service", "esm-cache.service", "ua-timer.timer", "pollinate.service"),
)
# A name of one label would be asked of the neighbours for seconds, and never reach Guard or the journal.
_RESOLVED = "[Resolve]\nLLMNR=no\nMulticastDNS=no\nResolveUnicastSingleLabel=yes\n"

BEGIN: tuple[Call, ...] = (("mask_units", *_UNITS), ("configure_resolved", _RESOLVED))
FINISH: Call = ("ask_once",)
