"""Finds what a change of rules would do to a pull request, by deciding under the old rules and the new."""

from dataclasses import replace

from bot.config.rules.schema import Rules
from bot.model.accelerators import CUSTOM, lookup
from bot.model.scheduling import chip_hours
from bot.model.snapshot import Impact, Snapshot
from bot.policy.decide import decide
from bot.policy.labels import after


def _most_chip_hours(rules: Rules, jobs: tuple[str, ...]) -> float:
    """Return the most chip-hours that these jobs could take.

    Custom accelerators and outside systems are left out, as only the operator or that system knows the chips.
    """
    checks = rules.all_jobs
    known = (rule for rule in map(checks.__getitem__, jobs) if not rule.accelerator.startswith(CUSTOM))
    return sum(
        chip_hours(lookup(rule.accelerator).chips, rule.for_trigger("pull_request").timeout)
        * rule.shards
        * (1 + rule.retries)
        for rule in known
        if not rule.is_external
    )


def impact(snapshot: Snapshot, old: Rules, new: Rules) -> Impact | None:
    snapshot = replace(snapshot, rule_problems=())
    present = frozenset(name.lower() for name in snapshot.pull.labels)
    before, later = decide(snapshot, old), decide(snapshot, new)
    names = {name.lower(): name for name in snapshot.pull.labels}
    names |= {label.name.lower(): label.name for label in (*before.labels, *later.labels)}
    had, has = after(present, before.labels), after(after(present, before.labels), later.labels)
    found = Impact(
        snapshot.pull.number,
        snapshot.pull.title,
        labels_gained=tuple(sorted(names[name] for name in has - had)),
        labels_lost=tuple(sorted(names[name] for name in had - has)),
        jobs_gained=tuple(job for job in later.jobs if job not in before.jobs),
        jobs_lost=tuple(job for job in before.jobs if job not in later.jobs),
        ready=None if before.ready == later.ready else later.ready,
        uncertain=any(one.kind == "member" and one not in before.questions for one in later.questions),
        chip_hours=round(_most_chip_hours(new, later.jobs) - _most_chip_hours(old, before.jobs), 2),
    )
    return None if found == Impact(snapshot.pull.number, snapshot.pull.title) else found
