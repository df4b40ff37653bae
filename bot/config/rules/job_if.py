"""A job's `if`: the part of GitHub Actions' expressions that asks how the needed jobs ended."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.model.runs import RunResult

_LONGEST = 1000
_TERM = re.compile(
    r"""\s*(?:
        (?P<function>always|failure|success)\(\)
      | needs(?:\.(?P<job>[\w-]+)|\['(?P<quoted>[^']+)'\])\.(?:result|outputs\.(?P<output>[\w-]+))
        \s*(?P<operator>[=!]=)\s*'(?P<value>[^']*)'
    )\s*(?P<then>&&|\|\||\Z)""",
    re.VERBOSE | re.ASCII,
)
_RESULTS = ("success", "failure", "cancelled", "skipped")
_FORMS = (
    "write `always()`, `failure()`, `success()`, `needs.JOB.result == 'failure'` or "
    "`needs.JOB.outputs.KEY == 'text'`, with `==` or `!=`, joined by `&&` or `||`. "
    "Paths, labels and authors go in `when`"
)


@dataclass(frozen=True)
class Term:
    function: str | None
    job: str | None
    output: str | None
    """None compares the job's result."""
    equals: bool
    value: str


def parse(text: str) -> list[list[Term]]:
    """Read an expression as alternatives, each of terms that must all be true. Raises ValueError."""
    if len(text) > _LONGEST:
        raise ValueError(f"the condition is over {_LONGEST:,} characters")
    text = text.strip()
    if text.startswith("${{") and text.endswith("}}"):
        text = text[3:-2]
    alternatives: list[list[Term]] = [[]]
    at = 0
    while match := _TERM.match(text, at):
        job, value = match["job"] or match["quoted"], match["value"] or ""
        if job and not match["output"] and value not in _RESULTS:
            raise ValueError(f"no job's result is `{value[:60]}`; it is one of {', '.join(_RESULTS)}")
        alternatives[-1].append(
            Term(match["function"], job, match["output"], match["operator"] == "==", value)
        )
        if not match["then"]:
            return alternatives
        alternatives += [[]] if match["then"] == "||" else []
        at = match.end()
    rest = text[at:].strip()[:60]
    raise ValueError(f"{f'cannot read `{rest}`' if rest else 'the condition ends too soon'}; {_FORMS}")


def terms(text: str | None) -> list[Term]:
    return [term for alternative in parse(text) for term in alternative] if text else []


def _word(result: "RunResult") -> str:
    return (
        "skipped" if result.skipped else "failure" if result.conclusion == "timed_out" else result.conclusion
    )


def _holds(term: Term, needs: Mapping[str, "RunResult"]) -> bool:
    if term.function:
        words = set(map(_word, needs.values()))
        return {"always": True, "failure": "failure" in words, "success": words <= {"success"}}[term.function]
    result = needs[term.job or ""]
    found = result.outputs.get(term.output, "") if term.output else _word(result)
    # Actions ignores case, and Python prints `True`.
    return (found.casefold() == term.value.casefold()) == term.equals


def holds(text: str | None, needs: Mapping[str, "RunResult"]) -> bool:
    """Tell whether a job runs after these results. Unless it calls a function, `success()` is implied."""
    if not any(term.function for term in terms(text)) and any(
        _word(one) != "success" for one in needs.values()
    ):
        return False
    return not text or any(all(_holds(term, needs) for term in alternative) for alternative in parse(text))
