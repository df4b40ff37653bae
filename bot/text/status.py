"""The status comment, and the fuller answer to `/why`."""

from collections.abc import Sequence

from bot.model.plan import Gate, Label
from bot.model.pulls import Pull
from bot.text.escape import code, fit
from bot.text.phrases import count, moment, place, short

MARK_START = "<!-- pullwright:"
STATUS_MARK = f"{MARK_START}status -->"
_SIGNS = {"passed": "✅", "waiting": "⏳", "failed": "❌"}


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


def status_comment(
    pull: Pull,
    gates: Sequence[Gate],
    notes: Sequence[str],
    takes_commands: bool = True,
    page: str | None = None,
) -> str:
    parts = [f"{STATUS_MARK}\n### {headline(pull, gates)}", gate_table(gates) if gates else "", *notes]
    if pull.state == "open":
        hint = " Comment `/why` for the rules behind this, or `/help`." if takes_commands else ""
        link = f" [Timeline and reasons]({page})." if page else ""
        parts.append(f"<sub>For commit {short(pull.head)}.{link}{hint}</sub>")
    return fit("\n\n".join(filter(None, parts)))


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
    return f"This is the verdict on the pull request's head, {short(head)}. Nothing ran on this commit."
