"""The status comment, and the fuller answer to `/why`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bot.model.plan import Gate, Label, Turn
from bot.model.pulls import Pull
from bot.text import turns
from bot.text.escape import code, fit
from bot.text.gates import DRAFT
from bot.text.phrases import count, moment, place, short

MARK_START = "<!-- pullwright:"
STATUS_MARK = f"{MARK_START}status -->"
_SIGNS = {"passed": "✅", "waiting": "⏳", "failed": "❌"}
_WELCOME = "Welcome, and thank you for contributing! This comment always says what happens next."
_MAX_STEPS = 4


def outbox_mark(item_id: str) -> str:
    """The hidden first line of a one-time comment, by which a retry sees that it was posted already."""
    return f"{MARK_START}{item_id} -->"


def headline(pull: Pull, gates: Sequence[Gate]) -> str:
    if pull.state != "open":
        return "Merged" if pull.state == "merged" else "Closed"
    open_gates = [gate for gate in gates if gate.required and gate.state != "passed"]
    if not open_gates:
        return "Every gate has passed"
    verb = "Blocked by" if any(gate.state == "failed" for gate in open_gates) else "Waiting for"
    return f"{verb} {count(len(open_gates), 'gate')}"


def gate_table(gates: Sequence[Gate], with_rules: bool = False) -> str:
    rows = [["", "Gate", "State", "Who can act, and how", *(["Rule"] if with_rules else [])]]
    rows.append(["---"] * len(rows[0]))
    for gate in gates:
        name = code(gate.name) + ("" if gate.required else " (optional)")
        since = f" (since {moment(gate.since)})" if gate.since and gate.state != "passed" else ""
        rule = [place(gate.place)] if with_rules else []
        rows.append([_SIGNS[gate.state], name, gate.summary + since, gate.next_step, *rule])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _opening(pull: Pull, turn: Turn, gates: Sequence[Gate]) -> list[str]:
    """Lead with the one thing that the author can do, or say that there is none."""
    parts = [f"### {turns.heading(pull, turn) if turn.gates else headline(pull, gates)}"]
    if pull.newcomer and pull.author and not pull.author.is_app:
        parts.append(_WELCOME)
    if steps := turns.authors_steps(gates):
        parts.append(steps[0])
        more = [f"- {step}" for step in steps[1 : _MAX_STEPS + 1]]
        more += [f"- {len(steps) - 1 - len(more):,} more, in the table"] if len(steps) > 1 + len(more) else []
        parts += ["After that:", "\n".join(more)] if more else []
    elif turn.stage == "draft":
        parts.append(DRAFT[1])
    elif turn.gates:
        parts.append(f"{turns.state_of(turn.gates[0])}. The author has nothing to do for now.")
    return parts


def _folded(pull: Pull, gates: Sequence[Gate]) -> str:
    """Fold every gate away. A command that takes the head's full id is spelled out once, under the table."""
    with_id = re.compile(rf"`(/[\w-]+) {pull.head}`")
    table = gate_table([replace(gate, since=None) for gate in gates])
    to_copy = dict.fromkeys(f"- {match[0]}" for match in with_id.finditer(table))
    parts = [
        f"<details><summary>{headline(pull, gates)}: details for maintainers</summary>",
        with_id.sub(r"`\1` with the commit's id", table),
        *(["To copy, for this commit:", "\n".join(to_copy)] if to_copy else []),
        "</details>",
    ]
    return "\n\n".join(parts)


def _footer(pull: Pull, takes_commands: bool, page: str | None) -> str:
    hint = " Comment `/why` for the rules behind this, or `/help`." if takes_commands else ""
    link = f" [Timeline and reasons]({page})." if page else ""
    return f"<sub>For commit {short(pull.head)}.{link}{hint}</sub>" if pull.state == "open" else ""


def plain_status(
    pull: Pull,
    gates: Sequence[Gate],
    notes: Sequence[str],
    takes_commands: bool = True,
    page: str | None = None,
) -> str:
    """Write the status comment with nothing folded: for a closed pull request, and as released."""
    parts = [f"{STATUS_MARK}\n### {headline(pull, gates)}", gate_table(gates) if gates else "", *notes]
    return fit("\n\n".join(filter(None, [*parts, _footer(pull, takes_commands, page)])))


def status_comment(
    pull: Pull,
    turn: Turn,
    gates: Sequence[Gate],
    notes: Sequence[str],
    takes_commands: bool,
    page: str | None,
) -> str:
    """Write the status comment of an open pull request."""
    parts = [*_opening(pull, turn, gates), *notes, _folded(pull, gates) if gates else ""]
    return fit(f"{STATUS_MARK}\n" + "\n\n".join(filter(None, [*parts, _footer(pull, takes_commands, page)])))


def why(pull: Pull, gates: Sequence[Gate], labels: Sequence[Label]) -> str:
    parts = [f"### {headline(pull, gates)}"]
    parts.append(gate_table(gates, with_rules=True) if gates else "The rules set no gates.")
    if labels:
        rows = ["| Label | Wanted | Why | Rule |", "|---|---|---|---|"]
        for label in sorted(labels, key=lambda label: not label.present):
            wanted = "yes" if label.present else "no"
            rows.append(f"| {code(label.name)} | {wanted} | {label.reason} | {place(label.place)} |")
        parts.append("\n".join(rows))
    return "\n\n".join(parts)


def carried_to_queue(head: str) -> str:
    return f"This is the verdict on the pull request's head, {short(head)}."
