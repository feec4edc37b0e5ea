"""`airlock probe`: try the policy from inside the guest."""

import secrets
from collections.abc import Iterator
from dataclasses import astuple

import click

from airlock.cli._access import sandbox_argument
from airlock.cli._output import json_option, print_json, print_table
from airlock.host.guest.shell import Shell
from airlock.host.layout import SandboxPaths
from airlock.host.network.addresses import host_network
from airlock.host.operations.instance import Instance
from airlock.host.operations.probe import Finding, Probe, Status
from airlock.host.state import guard_files
from airlock.host.state.states import Step
from airlock.library.compiler import attempts
from airlock.library.policy import Decider, Egress

_DENIALS_AN_ATTEMPT = 2  # one, and as much room for the sandbox's own denials


@click.command()
@sandbox_argument()
@click.option("--rules", "most", type=click.IntRange(1), default=12, show_default=True, help="How many rules to try.")
@json_option
def probe(paths: SandboxPaths, most: int, as_json: bool) -> None:
    """Make allowed and denied attempts from inside the guest, and exit with 1 if any differs from the policy.

    It sends only HEAD, GET and OPTIONS, calls no model and touches no canary. The attempts are in the journal.
    """
    instance = Instance(paths)
    instance.require(Step.ENTER)
    revision = instance.store.revision()
    rules = [*revision.granted, *revision.policy.egress]
    tried = rules if len(rules) <= most else [rules[index * len(rules) // most] for index in range(most)]
    findings = list(_findings(instance, Decider(revision, host_network()), tried))
    counts = {status.value: sum(finding.status is status for finding in findings) for status in Status}
    if as_json:
        print_json({"ok": not counts["failed"], "rules": len(rules), "rules_tried": len(tried), "findings": findings})
    else:
        print_table(("RESULT", "ATTEMPT", "POLICY", "OBSERVED"), map(astuple, findings))
        click.echo(f"{len(tried)} of {len(rules)} rules: " + ", ".join(f"{n} {name}" for name, n in counts.items()))
    if counts["failed"]:
        raise SystemExit(1)


def _findings(instance: Instance, decider: Decider, rules: list[Egress]) -> Iterator[Finding]:
    for device in instance.backend.undeclared_devices(instance.name):
        yield Finding(Status.FAILED, f"device {device}", "absent", "present; run site.yml to remove it")
    given, _ = guard_files.read_names(instance.paths)
    prober = Probe(Shell(instance.backend, instance.name), decider.revision, instance.paths.journal, given)
    thresholds = instance.store.record().sandbox.guard.thresholds
    room = thresholds.denials_per_minute if thresholds and thresholds.action != "warn" else None
    denials = 0
    for question, expected in attempts(decider, rules, f"airlock-probe-{secrets.token_hex(4)}"):
        denials += not expected.allowed
        if not expected.allowed and room is not None and denials * _DENIALS_AN_ATTEMPT > room:
            yield Finding(Status.SKIPPED, str(question), "denied", "it could set off thresholds.denials_per_minute")
        else:
            yield prober.attempt(question, expected)
