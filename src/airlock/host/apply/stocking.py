"""The end of an instance module's run: each template gets its image and its spare, and unused images go."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from airlock.host import layout, progress
from airlock.host.apply import preparing, sweeping
from airlock.host.apply.change import REFUSALS
from airlock.host.apply.preparing import Preparer, Want
from airlock.host.operations import agent, images, spares
from airlock.host.state import templates
from airlock.host.state.images import Image, Recipe
from airlock.library.backend import Failure
from airlock.library.compiler import IMAGES_LABEL, Outcome, template_label
from airlock.library.profile import Sandbox, Template

Steps = Iterator[tuple[str, Callable[[], object]]]  # each in words, and the step itself


def stock(preparer: Preparer, offered: Sequence[Template], declared: Sequence[Sandbox]) -> list[Outcome]:
    outcomes = [_take(template_label(each.name), _template_steps(each, preparer), preparer) for each in offered]
    if layout.images().exists():
        try:
            removed = _would_remove(preparer, offered, declared) if preparer.check else sweeping.sweep()
            lines = tuple(f"remove the image of {image.recipe}, which nothing uses" for image in removed)
            outcomes += [Outcome(IMAGES_LABEL, True, lines)] if lines else []
        except REFUSALS as error:
            outcomes.append(Outcome(IMAGES_LABEL, error=f"could not remove those that nothing uses: {error}"))
    return outcomes


def _take(name: str, steps: Steps, preparer: Preparer) -> Outcome:
    outcome = Outcome(name)
    try:
        for line, step in steps:
            outcome = replace(outcome, changed=True, lines=(*outcome.lines, line))
            if not preparer.check:
                step()
    except REFUSALS as error:
        outcome = replace(outcome, error=str(error))
    return replace(outcome, warning=preparer.take_warning())


def _template_steps(template: Template, preparer: Preparer) -> Steps:
    """Each is worked out once the one before it is taken."""
    sandbox, site, stored = template.sandbox, preparer.site, templates.load(template.name)
    if not preparer.check and (stored is None or stored.template.sandbox != sandbox):
        raise Failure("it is not what guard_config last stored; run that module first, with the same templates")
    want, secrets = Want(Recipe.of(sandbox, site), sandbox), stored.secrets if stored else {}
    if prepares := preparer.plan(want):
        yield prepares, partial(preparer.prepare, want, secrets)
    if unknown := preparing.unknown_registries(sandbox, site):
        yield f"find the registry of {', '.join(unknown)}", partial(preparing.find_registries, sandbox, site)
    image = images.find(want.recipe)
    if not image or spares.is_lacking(image) or (prepares and preparer.check):
        yield "make a spare, so that `airlock run` starts at once", partial(_fill, image)
    for record in sweeping.records():
        if record.origin and record.origin.template == template.name and not record.orphan and agent.is_due(record):
            theirs = Want.for_agent(record, site)
            if record.guest.handed_over and (step := preparer.plan(theirs)):
                yield step, partial(preparer.prepare, theirs, secrets)


def _fill(image: Image | None) -> None:
    if image:
        progress.tell(f"making a spare of {image.recipe}")
        spares.fill(image)


def _would_remove(preparer: Preparer, offered: Sequence[Template], declared: Sequence[Sandbox]) -> list[Image]:
    """As `sweeping.sweep` would, once the batch is stored."""
    named = {sandbox.name: sandbox for sandbox in declared}
    records = [replace(each, sandbox=named.get(each.sandbox.name, each.sandbox)) for each in sweeping.records()]
    # Only guard_config drops a template, and a batch that comes with the site's settings has all of them.
    others = offered if preparer.is_whole_plan else [each.template for each in templates.stored()]
    present = (each for each in declared if each.state != "absent")
    kept = [record for record in records if record.sandbox.state != "absent"]
    return sweeping.unused(preparer.site, kept, [*present, *(each.sandbox for each in others)])
