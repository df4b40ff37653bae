"""Reads the inputs of `/test JOB KEY=VALUE`. They are for guests: jobs that run here only by name."""

import re

from bot.config.rules.jobs import with_needs
from bot.policy.branches import manual
from bot.policy.commands.call import CommandCall, CommandRefused
from bot.policy.runs import jobs
from bot.text import replies

_INPUT = re.compile(r'([\w.-]+)=(?:"(.*)"|(.*))', re.ASCII)


def take_inputs(call: CommandCall) -> list[str]:
    """Take the KEY=VALUE words out of the arguments, without the quotes around a value."""
    found = [(arg, _INPUT.fullmatch(arg)) for arg in call.args]
    checks = {word for name in call.ledger.rules.all_jobs for word in (name, *name.split())}
    words = {arg: f"{one[1]}={one[2] or one[3] or ''}" for arg, one in found if one and arg not in checks}
    call.args = tuple(arg for arg in call.args if arg not in words)
    return list(words.values())


def with_inputs_among(call: CommandCall, names: list[str], words: list[str]) -> list[str]:
    """Check the inputs for the guests among these jobs and their needs. Return those that take any."""
    ledger, rules = call.ledger, call.ledger.rules
    usual = jobs.pull_request_jobs(rules)
    guests = {name: rules.all_jobs[name] for name in with_needs(rules.all_jobs, names) if name not in usual}
    # Otherwise an input could make a required job pass by leaving its tests out.
    if words and not guests:
        raise CommandRefused(replies.INPUTS_ONLY_BY_HAND)
    try:
        declared = [one for rule in guests.values() for one in rule.declared_inputs.items()]
        manual.checked_inputs(declared, manual.parsed_inputs(words))
    except manual.BadStart as mistake:
        raise CommandRefused(replies.bad_inputs(str(mistake))) from None
    with_inputs = [name for name, rule in guests.items() if rule.declared_inputs]
    for name in with_inputs:
        runs = ledger.head_runs(name)
        if any(not (run.result or run.cancelled or run.request.id in ledger.cancels) for run in runs):
            raise CommandRefused(replies.still_running(name))
    return with_inputs
