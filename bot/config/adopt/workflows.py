"""Decides for each job of each workflow whether it is carried over or stays in Actions."""

from collections import Counter
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePosixPath

from bot.config.adopt import stale
from bot.config.adopt.draft import RuleDraft
from bot.config.adopt.events import events_of
from bot.config.adopt.jobs import as_jobs, as_outside_check
from bot.config.adopt.reading import Settings, Untranslatable, items, pairs, text, texts
from bot.config.loader.document import Node
from bot.model.accelerators import lookup

_TWO_STEPS = (
    "recommended for TPUs: add `rehearse: true`, and write `queue` for `pull_request` in `triggers`, "
    "so that pushes are rehearsed on CPUs and chips are taken only before landing (docs/using/queue.md)"
)


def add_stale(draft: RuleDraft, node: Node, source: str) -> None:
    """Carry over the stale settings of an actions/stale step, or of Probot's file."""
    try:
        settings, differences = (stale.from_action if node.child("uses") else stale.from_probot)(node)
        if (
            problem := "`stale` is already taken from another place"
            if "stale" in draft.settings
            else draft.add({"stale": settings})
        ):
            raise Untranslatable(node, problem)
    except Untranslatable as refusal:
        draft.note(refusal.place, "left", f"{source} was not carried over: {refusal}")
        return
    advice = "only the author's turn counts as idle time", f"keep {source} for issues alone"
    draft.note(node.place, "carried over", f"{source} is now `stale`", *differences, *advice)


def _add_stale_step(draft: RuleDraft, workflow: Node, step: Node) -> None:
    # People switch the action off by taking its schedule away, and ours would then close pull requests again.
    if "schedule" in events_of(workflow):
        add_stale(draft, step, "actions/stale")
    else:
        draft.note(step.place, "left", "actions/stale was not carried over: no schedule starts it")


def _tests_pulls_on_tpus(job: Settings) -> bool:
    cells = [job, *job.get("matrix", {}).get("include", ())]
    names = [name for cell in cells if "$" not in (name := cell.get("accelerator", "cpu"))]
    return "pull_request" in job.get("triggers", ()) and any(lookup(name).kind == "tpu" for name in names)


def _gate(draft: RuleDraft, name: str, when: Settings) -> Settings:
    """Return the settings with which landing waits for a check, on the pull requests that get it."""
    if not when:
        return {"land": {"checks": [{"name": name, "app": "github-actions"}]}}
    inherited = draft.preset_rules.land.when
    kept = [inherited.model_dump(mode="json", by_alias=True, exclude_defaults=True)] if inherited else []
    return {"land": {"when": {"all": [*filter(None, kept), {"any": [{"not": when}, {"checks": [name]}]}]}}}


def _leave(draft: RuleDraft, workflow: Node, job_id: str, job: Node, reason: Untranslatable) -> None:
    message = f"`{job_id}` stays in Actions: {reason}"
    try:
        name, when = as_outside_check(workflow, job_id, job)
        if problem := draft.add(_gate(draft, name, when)):
            raise Untranslatable(job, problem)
    except Untranslatable as refusal:
        draft.note(reason.place, "left", message, f"landing does not wait for it: {refusal}")
        return
    where = "`land.when`" if when else "`land.checks`"
    where += f", on pull requests to {', '.join(when['base'])}" if "base" in when else ""
    where += ", if its paths change" if "paths" in when else ""
    draft.note(reason.place, "outside check", message, f"landing waits for `{name}`, by {where}")


def _add_workflow(draft: RuleDraft, workflow: Node, shared_ids: set[str]) -> None:
    jobs = pairs(workflow.child("jobs"))
    needs = {job_id: texts(job.child("needs")) for job_id, job in jobs.items()}
    try:
        order = [job_id for job_id in TopologicalSorter(needs).static_order() if job_id in jobs]
    except CycleError:
        raise Untranslatable(workflow, "its jobs need each other") from None
    if not order:
        raise Untranslatable(workflow, "it has no jobs")
    names: dict[str, str] = {}
    carried: dict[str, tuple[Settings, list[str]]] = {}
    for job_id in order:
        job = jobs[job_id]
        name = f"{PurePosixPath(job.place.file).stem}-{job_id}" if job_id.lower() in shared_ids else job_id
        try:
            ours, differences = as_jobs(workflow, job, name, names)
            if taken := ours.keys() & draft.settings.get("jobs", {}):
                raise Untranslatable(job, f"another job is called `{min(taken)}`")
            if problem := draft.add({"jobs": ours}):
                raise Untranslatable(job, problem)
            names[job_id], carried[job_id] = name, (ours, differences)
        except Untranslatable as refusal:
            _leave(draft, workflow, job_id, job, refusal)
        for step in items(job.child("steps")):
            if text(step.child("uses")).startswith("actions/stale@"):
                _add_stale_step(draft, workflow, step)
    kept = set(jobs) - set(carried)
    for job_id in reversed(order):
        kept.update(needs[job_id] if job_id in kept else ())
    for job_id, (ours, differences) in carried.items():
        if job_id in kept:
            differences.append("keep it in the workflow too, since a job that stays needs it")
        differences += [_TWO_STEPS] if _tests_pulls_on_tpus(ours[names[job_id]]) else []
        listed = " and ".join(f"`jobs.{name}`" for name in ours)
        job = jobs[job_id]
        draft.note(job.key or job.place, "carried over", f"`{job_id}` is now {listed}", *differences)


def add_workflows(draft: RuleDraft, workflows: list[Node]) -> None:
    sections = [jobs.value for workflow in workflows if (jobs := workflow.child("jobs"))]
    ids = Counter(job_id.lower() for jobs in sections if isinstance(jobs, Mapping) for job_id in jobs)
    for workflow in workflows:
        try:
            _add_workflow(draft, workflow, {job_id for job_id, count in ids.items() if count > 1})
        except Untranslatable as refusal:
            draft.note(refusal.place, "left", f"the workflow was not read to its end: {refusal}")
