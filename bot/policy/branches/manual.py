"""Checks the job, ref and inputs of a request to start a job by hand."""

from collections.abc import Iterable, Mapping

from bot.config.loader.ref_names import is_ref_name
from bot.config.loader.validation import did_you_mean
from bot.config.rules.job_checks import check_names, checks_by_name
from bot.config.rules.job_inputs import Input
from bot.config.rules.jobs import with_needs
from bot.config.rules.schema import Rules
from bot.model.refs import HEADS

LONGEST_REF = 250


class BadStart(Exception):
    """A job cannot be started as asked. The message says why, and may quote what was typed, unescaped."""


def startable(rules: Rules) -> dict[str, list[str]]:
    """Map each job that can be started by hand to its checks."""
    jobs = rules.jobs.items()
    return {name: check_names(name, rule) for name, rule in jobs if rule.runs_on("manual") or rule.schedule}


def checks_named(rules: Rules, job: str) -> list[str]:
    """Return the checks that a job's name, or one check's, stands for. Raises BadStart."""
    groups = startable(rules)
    if checks := checks_by_name({name: rules.jobs[name] for name in groups}).get(job):
        return checks
    if job in rules.jobs or job in rules.all_jobs:
        raise BadStart(f"`{job}` cannot be started by hand; add `manual` to its `triggers`")
    if not groups:
        raise BadStart("no job has the trigger `manual` or a `schedule`")
    raise BadStart(f"unknown job `{job[:100]}`; {did_you_mean(job, groups)}")


def inputs_of(rules: Rules, checks: Iterable[str]) -> list[tuple[str, Input]]:
    """Return the inputs that these checks and their needs declare. Several may declare one name."""
    jobs = rules.all_jobs
    return [one for name in with_needs(jobs, checks) for one in jobs[name].declared_inputs.items()]


def checked_inputs(declared: list[tuple[str, Input]], given: Mapping[str, str]) -> dict[str, str]:
    """Return the given values as the jobs get them. Raises BadStart."""
    names, values = {name for name, _ in declared}, {}
    if (stray := next((name for name in given if name not in names), None)) is not None:
        raise BadStart(f"unknown input `{stray[:100]}`; {did_you_mean(stray, names)}")
    for name, spec in declared:
        try:
            if name in given:
                values[name] = spec.checked(given[name])
        except ValueError as error:
            raise BadStart(f"the input `{name}`: {error}") from None
        if spec.required and not values.get(name, spec.value):
            raise BadStart(f"the input `{name}` needs a value")
    return values


def parsed_inputs(words: Iterable[str]) -> dict[str, str]:
    """Read KEY=VALUE words. Raises BadStart."""
    given: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise BadStart(f"write the input `{word[:100]}` as KEY=VALUE")
        if given.setdefault(name, value) != value:
            raise BadStart(f"the input `{name[:100]}` is given twice")
    return given


def checked_ref(typed: str) -> str:
    """Return a ref without the spaces that pasting adds. Raises BadStart if git allows no such name."""
    ref = typed.strip()
    if len(ref) > LONGEST_REF or not ref.isprintable() or (ref and not is_ref_name(HEADS + ref)):
        raise BadStart(f"`{ref[:100]}` is not a branch, a tag or a commit's id")
    if ref.startswith("refs/pull/"):
        raise BadStart("to run a job on a pull request, comment `/test JOB` there")
    return ref
