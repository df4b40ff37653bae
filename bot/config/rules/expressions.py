"""Finds GitHub Actions' expressions and variables in a rule file, where nothing would fill them in."""

import re
from collections.abc import Iterator, Mapping

from bot.config.loader.document import Node
from bot.config.rules.job_inputs import variable
from bot.config.rules.jobs import FILLED
from bot.config.rules.matrix import has_placeholder
from bot.model.problems import Problem

EXPRESSION = re.compile(r"\$\{\{((?:(?!\}\}|\$\{\{).)*)(?:\}\})?", re.DOTALL)
# Other text in such braces is left alone: Python writes a shell variable as f"${{HOME}}".
_TERM = re.compile(
    r"""(?<![\w.'-])(?:
        (?:github|secrets|env|vars|inputs|needs|steps|runner|jobs?|strategy|matrix)(?:\.[\w*-]+|\['[^']*'\])+
      | (?:hashFiles|toJSON|fromJSON|format|join|contains|startsWith|endsWith|always|success|failure
          |cancelled)(?=\()
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_VARIABLE = re.compile(r"(?<!\\)\$(?:((?:GITHUB|RUNNER)_\w+)|\{((?:GITHUB|RUNNER)_\w+)(?!\w|:?[-+=]))")
_PULL = "$KOKORO_GITHUB_PULL_REQUEST_"
_REF = "`$PULLWRIGHT_BRANCH` or `$PULLWRIGHT_TAG`, or choose with `branches` and `tags`"
_NO_TOKEN = "a token of your own, under `secrets`; a job gets none from GitHub"
# The first pattern that matches a whole term gives the advice. `{}` is the name that it captured.
_EQUIVALENTS = {
    r"github\.sha": "`$KOKORO_GIT_COMMIT`, or `git rev-parse HEAD` for a pull request's merge",
    r"github\.event\.pull_request\.head\.sha": "`$KOKORO_GIT_COMMIT`",
    r"github\.event\.(?:pull_request\.)?number": f"`{_PULL}NUMBER`",
    r"github\.base_ref|github\.event\.pull_request\.base\.ref": f"`{_PULL}TARGET_BRANCH`, or `when.base`",
    r"github\.event\.pull_request\.base\.sha": f"`git rev-parse origin/{_PULL}TARGET_BRANCH`",
    r"github\.head_ref|github\.event\.pull_request\.head\.ref": "`when.head`",
    r"github\.event\.pull_request\.head\.repo\..*": "`when.fork`",
    r"github\.event\.pull_request\.(labels|draft|title|body)\b.*": "`when.{}`",
    r"github\.actor|github\.event\.pull_request\.user\..*": "`when.author`, or `{author}` in a comment",
    r"github\.ref(?:_name|_type)?|github\.event\.release\.tag_name": _REF,
    r"github\.event_name": "`$PULLWRIGHT_TRIGGER`, or choose with `triggers`",
    r"github\.workspace": "`$PWD`, since a script starts in the checkout",
    r"github\.run_id": "`$KOKORO_BUILD_ID`",
    r"github\.run_number": "`$KOKORO_BUILD_NUMBER`",
    r"github\.run_attempt": "`$PULLWRIGHT_ATTEMPT`, with `retries`",
    r"github\.(?:repository|repository_owner|job|workflow)": "`$KOKORO_JOB_NAME`, which is OWNER/REPO/CHECK",
    r"github\.output": "`$PULLWRIGHT_OUTPUT`",
    r"github\.(?:env|path)": "`export`, since `setup` and `run` share one shell",
    r"github\.step_summary": "the log, or a file under `artifacts`",
    r"github\.token|secrets\.github_token": _NO_TOKEN,
    r"secrets\.(.+)": "`secrets: [{}]`, which the operator defines, and read `$KOKORO_KEYSTORE_DIR/{}`",
    r"(?:github\.event\.)?inputs\.(.+)": "`${input}`, and declare `{}` under `inputs`",
    r"(?:env|vars)\.(.+)": "`${}`, and set it under `env`",
    r"needs\..*": "it in `if`; a script gets a need's `artifacts` in `$KOKORO_GFILE_DIR`",
    r"steps\..*": "a shell variable, since `setup` and `run` share one shell",
    r"runner\.temp": "`mktemp -d`",
    r"runner\.(?:os|arch)": "`uname`, or choose with `arch`",
    r"strategy\.job-(?:index|total)": "`shards`, with `$PULLWRIGHT_SHARD` and `$PULLWRIGHT_SHARDS`",
    r"job\.services\..*": "`localhost` and the service's own port",
    r"job\.status|always|success|failure|cancelled": "another job, with `needs` and `if`",
    r"hashFiles": "`caches`, which need no key",
    r"matrix\..*": "`${{ matrix.AXIS }}` with nothing else in the braces, and work out the rest in the shell",
}


def _equivalent(term: str) -> str | None:
    dotted = re.sub(r"\['([^']*)'\]", r".\1", term)
    for pattern, advice in _EQUIVALENTS.items():
        if found := re.fullmatch(pattern, dotted, re.IGNORECASE):
            name = found[1][:60] if found.lastindex else ""
            return advice.replace("{input}", variable(name)).replace("{}", name)
    return None


def advice_for(expression: str) -> str | None:
    """Say what to write in place of the inside of a `${{ }}`. None if it is not one of Actions'."""
    terms = sorted(_TERM.findall(expression), key=lambda term: term.startswith("matrix"))
    if not terms:
        return None
    ours = next(filter(None, map(_equivalent, terms)), None)
    return f"use {ours}" if ours else "it has no equivalent; docs/using/jobs.md lists a job's variables"


def _blanked(pattern: str, text: str) -> str:
    """Put spaces in place of each match, so that the rest keeps its offsets."""
    return re.sub(pattern, lambda found: " " * len(found[0]), text)


def _in_text(node: Node, text: str, steps: tuple[str, ...]) -> Iterator[Problem]:
    key = steps[2] if steps[0] == "jobs" and steps[2:] else ""
    is_markdown = steps[-1] in ("text", "description")
    for found in EXPRESSION.finditer(_blanked("`[^`]+`", text) if is_markdown else text):
        shown = " ".join(found[0].split())[:100]
        if has_placeholder(found[0]):
            said = None if key in FILLED else f"the matrix fills only a job's {', '.join(FILLED)}"
        elif key == "if" and not re.search(r"\b(github|inputs|env|vars|secrets|matrix)\.", found[1]):
            said = None
        elif (said := advice_for(found[1])) and key == "env" and "`$" in said:
            said += ". Values under `env` are not expanded, so `export` this one in `setup`"
        if said:
            yield Problem(node.place_of("${{", found.start()), f"`{shown}` is not filled in here; {said}")


def _names_a_check(steps: tuple[str, ...]) -> bool:
    """Actions reports a skipped matrix job under its name as written, so a check's name can have braces."""
    return "env" not in steps and "checks" in steps[2 if steps[0] == "jobs" else 1 :]


def _in_values(node: Node, steps: tuple[str, ...]) -> Iterator[Problem]:
    if isinstance(node.value, Mapping):
        for key, child in node.value.items():
            yield from _in_values(child, (*steps, key))
    elif isinstance(node.value, tuple):
        for child in node.value:
            yield from _in_values(child, steps)
    elif node.value and steps and not _names_a_check(steps):
        yield from _in_text(node, node.value, steps)


def _unset_variables(job: Node) -> Iterator[Problem]:
    scripts = [node for key in ("setup", "run") if (node := job.child(key)) and isinstance(node.value, str)]
    assigned = set(re.findall(r"\b((?:GITHUB|RUNNER)_\w+)=", "\n".join(str(node.value) for node in scripts)))
    env = job.child("env")
    for node in scripts:
        for found in _VARIABLE.finditer(_blanked(r"(?m)^[ \t]*#.*", str(node.value))):
            name = found[1] or found[2]
            # The operator may well give a secret the name GITHUB_TOKEN.
            if name in assigned or name == "GITHUB_TOKEN" or (env and env.child(name)):
                continue
            if ours := _equivalent(name.lower().replace("_", ".", 1)):
                said = f"only Actions sets `${name}`; use {ours}. If it may be empty, write `${{{name}:-}}`"
                yield Problem(node.place_of(name, found.start()), said)


def left_over(root: Node) -> Iterator[Problem]:
    """Report each expression or variable of Actions on its own line, with Pullwright's equivalent."""
    yield from _in_values(root, ())
    if (jobs := root.child("jobs")) and isinstance(jobs.value, Mapping):
        for job in jobs.value.values():
            yield from _unset_variables(job)
