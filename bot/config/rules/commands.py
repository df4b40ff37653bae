"""The table of slash commands. It yields the default rights, `/help` and the reference page."""

from dataclasses import dataclass

from bot.model.people import GrantKind


@dataclass(frozen=True)
class CommandSpec:
    name: str
    arguments: str
    summary: str
    who: tuple[str, ...]
    grants: GrantKind | None = None
    """The kind of permission that it gives. Such a command is never open to the author or to anyone."""
    aliases: tuple[str, ...] = ()
    cancel_aliases: tuple[str, ...] = ()
    """Names that stand for this command's `cancel` form."""
    when_closed: bool = False
    """Whether it also works on a closed or merged pull request."""


_ANYONE, _WRITE = ("anyone",), ("write",)
_AUTHOR_OR_TRIAGE, _AUTHOR_OR_WRITE = ("author", "triage"), ("author", "write")

COMMANDS = {
    spec.name: spec
    for spec in (
        CommandSpec("help", "", "List the commands and who may use them.", _ANYONE, when_closed=True),
        CommandSpec(
            "why",
            "",
            "Explain every gate and label, with its rule's file and line.",
            _ANYONE,
            when_closed=True,
        ),
        CommandSpec(
            "ok-to-test",
            "[SHA or cancel]",
            "Let this commit be tested, and start the jobs that have not run.",
            _WRITE,
            "test",
        ),
        CommandSpec(
            "test",
            "[JOB... or all] [KEY=VALUE...] [SHA]",
            "Let this commit be tested, and run the jobs even if they have run. `/test ?` lists them.",
            _WRITE,
            "test",
            aliases=("gcbrun",),
        ),
        CommandSpec(
            "try",
            "JOB SHA",
            "Run this pull request's own definition of a job. It opens no gate.",
            _WRITE,
            "test",
        ),
        CommandSpec(
            "retest",
            "[JOB...] [SHA]",
            "Run the failed jobs again, or go back into the merge queue.",
            _AUTHOR_OR_WRITE,
            aliases=("rerun", "retry", "retest-failed", "retest-required"),
        ),
        CommandSpec("cancel", "[JOB...]", "Stop its jobs, and leave the merge queue.", _AUTHOR_OR_WRITE),
        CommandSpec(
            "lgtm",
            "[SHA or cancel]",
            "Approve this commit.",
            _WRITE,
            "approve",
            cancel_aliases=("remove-lgtm",),
        ),
        CommandSpec(
            "approve",
            "[SHA or cancel]",
            "Approve this commit. The same right makes a review count.",
            _WRITE,
            "approve",
            cancel_aliases=("remove-approve",),
        ),
        CommandSpec(
            "hold",
            "[REASON or cancel]",
            "Keep the pull request from landing.",
            _AUTHOR_OR_WRITE,
            cancel_aliases=("remove-hold",),
        ),
        CommandSpec("unhold", "", "Lift the holds. An author can lift only their own.", _AUTHOR_OR_WRITE),
        CommandSpec(
            "label", "LABEL[, LABEL...]", "Add labels that exist and that grant nothing.", ("triage",)
        ),
        CommandSpec("remove-label", "LABEL[, LABEL...]", "Remove such labels.", ("triage",)),
        CommandSpec("assign", "[@LOGIN...]", "Assign people, or yourself.", _AUTHOR_OR_TRIAGE),
        CommandSpec("unassign", "[@LOGIN...]", "Unassign people, or yourself.", _AUTHOR_OR_TRIAGE),
        CommandSpec(
            "cc",
            "[cancel] [@LOGIN or @ORG/TEAM...]",
            "Request reviews, or withdraw the requests.",
            _AUTHOR_OR_TRIAGE,
            cancel_aliases=("uncc",),
        ),
        CommandSpec("retitle", "TITLE", "Change the title.", _AUTHOR_OR_WRITE),
        CommandSpec("close", "", "Close the pull request.", _AUTHOR_OR_TRIAGE),
        CommandSpec(
            "reopen",
            "",
            "Reopen it. An author cannot undo another person's closing.",
            _AUTHOR_OR_TRIAGE,
            when_closed=True,
        ),
        CommandSpec(
            "cla",
            "[sign or check]",
            "Sign the contributor agreement, or check it again.",
            _ANYONE,
            aliases=("check-cla",),
        ),
        CommandSpec("sync", "[SHA]", "Try a failed import or merge again.", _WRITE),
        CommandSpec(
            "merge", "[SHA or cancel]", "Land this commit once every gate has passed.", _WRITE, "land"
        ),
        CommandSpec(
            "prioritise",
            "[REASON]",
            "Move the pull request to the front of the merge queue, on record.",
            _WRITE,
            aliases=("prioritize",),
        ),
        CommandSpec(
            "revert",
            "[REASON]",
            "Open a pull request that undoes this landed one.",
            _WRITE,
            when_closed=True,
        ),
        CommandSpec(
            "cherry-pick",
            "[cancel] BRANCH",
            "Open a pull request with this change against that branch, now or once it has landed.",
            _WRITE,
            aliases=("backport", "cherrypick"),
            when_closed=True,
        ),
        CommandSpec(
            "rebase",
            "[SHA]",
            "Rebase the branch onto its base.",
            _AUTHOR_OR_WRITE,
            aliases=("update-branch",),
            when_closed=True,
        ),
        CommandSpec(
            "override",
            "CHECK REASON [SHA]",
            "Pass one check on this commit, with the reason on record.",
            ("admin",),
            "override",
        ),
    )
}

ALIASES = {alias: spec.name for spec in COMMANDS.values() for alias in (*spec.aliases, *spec.cancel_aliases)}
