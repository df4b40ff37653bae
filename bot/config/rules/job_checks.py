"""Expands the jobs into checks, and finds what is wrong between jobs."""

import graphlib
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from bot.config.loader.document import Steps
from bot.config.loader.job_fields import (
    accelerator_name,
)
from bot.config.loader.validation import did_you_mean
from bot.config.rules import job_if
from bot.config.rules.jobs import FILLED, JobRule
from bot.config.rules.matrix import MAX_CELLS, Cell, fill, label

MAX_NAME = 100
MAX_RUNS = 1000


def _cells(name: str, rule: JobRule) -> list[tuple[str, Cell]]:
    if rule.matrix is None:
        return [(name, {})]
    return [(f"{name} ({label(cell)})", cell) for cell in rule.matrix.cells()]


def check_names(name: str, rule: JobRule) -> list[str]:
    """Return the names of a job's checks: one for each combination of its matrix."""
    return [check for check, _ in _cells(name, rule)]


def _filled(value: Any, cell: Cell) -> Any:
    if isinstance(value, dict):
        return {key: _filled(part, cell) for key, part in value.items()}
    if isinstance(value, list):
        return [_filled(part, cell) for part in value]
    return fill(value, cell) if isinstance(value, str) else value


def _for_cell(rule: JobRule, cell: Cell) -> JobRule:
    data = rule.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"matrix"})
    data |= {key: _filled(data[key], cell) for key in FILLED if key in data}
    if "accelerator" in cell:
        data["accelerator"] = accelerator_name(cell["accelerator"])
    if accelerator_name(data.get("accelerator", "cpu")) == "cpu":
        data.pop("rehearse", None)
    return JobRule.model_validate(data)


def checks_by_name(jobs: Mapping[str, JobRule]) -> dict[str, list[str]]:
    """Map the name of each job and of each check to the checks that it stands for."""
    groups = {name: check_names(name, rule) for name, rule in jobs.items()}
    return {check: [check] for checks in groups.values() for check in checks} | groups


def expand(jobs: Mapping[str, JobRule]) -> dict[str, JobRule]:
    """Expand valid jobs into one rule for each check, with matrices filled in and `needs` resolved."""
    named, checks = checks_by_name(jobs), {}
    for name, rule in jobs.items():
        for check, cell in _cells(name, rule):
            one = _for_cell(rule, cell) if cell else rule
            needs = dict.fromkeys(each for need in one.needs for each in named[need])
            checks[check] = one.model_copy(update={"needs": tuple(needs)})
            checks[check]._fails_with = name if cell and rule.fail_fast else ""
    # Outputs, and the lack of one, often tell what changed since the base, which the tree does not determine.
    for term in (term for rule in jobs.values() for term in job_if.terms(rule.if_)):
        if term.output and term.job in checks:
            checks[term.job]._decides_others = True
    return checks


def _name_problem(check: str, taken: Mapping[str, str]) -> str | None:
    if not (0 < len(check) <= MAX_NAME and check.isprintable() and check == check.strip()):
        return f"a check's name has 1 to {MAX_NAME} printable characters; `{check[:120]}` does not"
    if check.lower() == "all":
        return "`/test all` means every job; give this one another name"
    if check.lower() in taken:
        return f"the check name `{check}` clashes with one from `{taken[check.lower()]}`; rename one"
    return None


def cross_check(jobs: Mapping[str, JobRule]) -> Iterator[tuple[Steps, str]]:
    if sum(len(_cells(name, rule)) for name, rule in jobs.items()) > MAX_CELLS:
        yield ("jobs",), f"the jobs make more than {MAX_CELLS} checks"
        return
    if sum(len(_cells(name, rule)) * rule.shards for name, rule in jobs.items()) > MAX_RUNS:
        yield ("jobs",), f"the jobs' `shards` and matrices make more than {MAX_RUNS:,} runs of one commit"
    named = checks_by_name(jobs)
    outside = {check for name, rule in jobs.items() if rule.is_external for check in named[name]}
    owners: dict[str, str] = {}
    graph: dict[str, list[str]] = {}
    for name, rule in jobs.items():
        if rule.fail_fast and rule.shards == 1 and not rule.matrix:
            yield (
                ("jobs", name, "fail_fast"),
                "`fail_fast` stops other `shards` or `matrix` entries; there are none",
            )
        for check, cell in _cells(name, rule):
            if problem := _name_problem(check, owners):
                yield ("jobs", name), problem
            owners[check.lower()] = name
            try:
                needs = _for_cell(rule, cell).needs
            except ValueError as error:
                said = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
                yield ("jobs", name, "matrix"), said.removeprefix("Value error, ")
                continue
            for index, need in enumerate(needs):
                if need not in named:
                    yield ("jobs", name, "needs", index), f"unknown job `{need}`; {did_you_mean(need, named)}"
            graph[check] = [each for need in needs for each in named.get(need, ())]
            for term in job_if.terms(rule.if_):
                if term.job and term.job not in graph[check]:
                    hint = did_you_mean(term.job, graph[check])
                    yield ("jobs", name, "if"), f"`{term.job}` is not one check among the `needs`; {hint}"
                elif term.output and term.job in outside:
                    yield ("jobs", name, "if"), f"`{term.job}` runs elsewhere, so it has no outputs here"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        yield (
            ("jobs", owners[cycle[0].lower()], "needs"),
            f"jobs wait for each other: {' needs '.join(cycle)}",
        )
