"""Translates a job's steps into one script."""

import re
import shlex
from collections.abc import Collection, Mapping

from bot.config.adopt.reading import Settings, Untranslatable, flag, items, pairs, text
from bot.config.loader.document import Node
from bot.config.rules.expressions import EXPRESSION
from bot.config.rules.job_inputs import variable
from bot.config.rules.matrix import has_placeholder

_EXPORTS = {
    "GITHUB_SHA": '"$(git rev-parse HEAD)"',
    "GITHUB_WORKSPACE": '"$PWD"',
    "GITHUB_RUN_ID": '"$KOKORO_BUILD_ID"',
    "RUNNER_TEMP": '"$(mktemp -d)"',
}
# A job's own shell has -e and pipefail. Actions sets pipefail only for `shell: bash`.
_SHELLS = {
    "": "set +o pipefail",
    "bash": "",
    "bash -e {0}": "set +o pipefail",
    "bash -ex {0}": "set -x +o pipefail",
}
_CLOSED_QUOTES = r"""(?:\\.|(?<!\S)#[^\n]*+\n|'[^']*+'|"(?:\\.|[^"\\])*+"|[^'"\\])*+"""
# Text after which the shell would expand a variable: outside quotes, or inside double ones.
_EXPANDS = re.compile(rf"""{_CLOSED_QUOTES}(?:"(?:\\.|[^"\\`(])*+)?""", re.DOTALL)


class ScriptBuilder:
    """Collects the keys of a job whose steps all have an equivalent."""

    def __init__(self, inputs: Collection[str], differences: list[str]) -> None:
        self._inputs, self._differences = inputs, differences
        self._variables: set[str] = set()
        self._keys: Settings = {}

    def _variable(self, node: Node, expression: re.Match[str]) -> str:
        """Return the shell's spelling of an expression. A matrix value keeps its own."""
        term = expression[1].strip()
        if has_placeholder(expression[0]):
            return expression[0]
        context, _, name = term.removeprefix("github.event.").partition(".")
        if context == "inputs" and name in self._inputs:
            return f"${{{variable(name)}}}"
        if context == "env" and name in self._variables:
            return f"${{{name}}}"
        if (exported := term.upper().replace(".", "_")) in _EXPORTS:
            return f"${{{exported}}}"
        if "secrets." in term or "github.token" in term:
            raise Untranslatable(node, f"it reads `{term}`, and only the operator can add a secret")
        raise Untranslatable(node, f"`{expression[0]}` has no exact equivalent")

    def _word(self, node: Node) -> str:
        """Quote a value as one word of the shell."""
        parts = re.split(r"(\$\{\{.*?\}\})", text(node), flags=re.DOTALL)
        if len(parts) == 1:
            return shlex.quote(parts[0])
        word = ""
        for part in filter(None, parts):
            if not (found := EXPRESSION.fullmatch(part)):
                word += shlex.quote(part)
            elif has_placeholder(part):
                # A matrix value may hold quotes, so it comes through a variable.
                name = variable(found[1].strip()).replace("INPUT_", "", 1)
                self._keys.setdefault("env", {})[name] = part
                word += f'"${name}"'
            else:
                word += f'"{self._variable(node, found)}"'
        return word

    def _exports(self, env: Mapping[str, Node]) -> list[str]:
        words = [f"{shlex.quote(name)}={self._word(node)}" for name, node in env.items()]
        return [f"export {' '.join(words)}"] if words else []

    def _commands(self, node: Node) -> str:
        script = text(node).rstrip()
        for found in re.finditer(r"\$\{?((?:GITHUB|RUNNER)_\w+)|::(set-output|add-mask)", script):
            if found[1] not in _EXPORTS and found[1] not in self._variables:
                raise Untranslatable(node, f"it uses Actions' own `{found[1] or found[2]}`")

        def replaced(found: re.Match[str]) -> str:
            ours, before = self._variable(node, found), script[: found.start()]
            if ours != found[0] and ("<<" in before or not _EXPANDS.fullmatch(before)):
                raise Untranslatable(node, f"`{found[0]}` stands where the shell may not expand a variable")
            return ours

        return EXPRESSION.sub(replaced, script)

    def _run(self, step: Node, defaults: Mapping[str, Node]) -> str:
        keys = {**defaults, **pairs(step, ("name", "id", "run", "env", "shell", "working-directory"))}
        if "run" not in keys or (shell := text(keys.get("shell"))) not in _SHELLS:
            raise Untranslatable(keys.get("shell", step), "a step is not a plain bash script")
        env, outer = pairs(keys.get("env")), set(self._variables)
        lines = [_SHELLS[shell], *self._exports(env)]
        self._variables |= set(env)
        if "working-directory" in keys:
            lines.append(f"cd {self._word(keys['working-directory'])}")
        lines.append(self._commands(keys["run"]))
        self._variables = outer
        name = " ".join(EXPRESSION.sub("...", text(keys.get("name"))).split())
        # Each step has a shell of its own. Its lines are not indented, which would break a here-document.
        return "\n".join([f"( # {name}" if name else "(", *filter(None, lines), ")"])

    def _check_out(self, step: Node) -> None:
        given = pairs(step.child("with"), ("fetch-depth", "fetch-tags", "persist-credentials", "submodules"))
        depth, checkout = text(given.get("fetch-depth"), "1"), {}
        if depth == "0" or flag(given.get("fetch-tags"), False):
            checkout["tags"] = True
        elif depth in ("1", "2"):
            checkout["history"] = False
        if text(given.get("submodules")) == "recursive" or flag(given.get("submodules"), False):
            checkout["submodules"] = True
            self._differences.append("the operator must allow its submodules' hosts")
        self._keys |= {"checkout": checkout} if checkout else {}

    def _use(self, step: Node) -> None:
        action = text(step.child("uses")).partition("@")[0]
        if action == "actions/checkout":
            pairs(step, ("name", "id", "uses", "with"))
            self._check_out(step)
        elif action == "actions/cache" and not step.child("id"):
            self._differences.append("its cache is left out; name one of the operator's under `caches`")
        elif action == "actions/upload-artifact":
            if text(step.child("if"), "always()").strip("${} ") != "always()":
                raise Untranslatable(step, "it uploads only under a condition")
            paths = [line.strip() for line in text(pairs(step.child("with")).get("path")).splitlines()]
            if any(path.startswith(("/", "~", "!")) for path in paths):
                raise Untranslatable(step, "it uploads from outside the checkout, or with exclusions")
            self._keys.setdefault("artifacts", []).extend(
                f"/{path.removeprefix('./')}" for path in paths if path
            )
            self._differences.append("it fails if `artifacts` matches nothing")
        elif action.startswith("actions/setup-"):
            raise Untranslatable(step, f"it uses `{action}`; here a job's `image` brings its tools")
        else:
            raise Untranslatable(step, f"it uses `{action}`")

    def keys(self, steps: Node, env: Mapping[str, Node], defaults: Mapping[str, Node]) -> Settings:
        """Return `run`, and the other keys that the steps call for."""
        computed = {
            name: node
            for name, node in env.items()
            if not all(has_placeholder(found[0]) for found in EXPRESSION.finditer(text(node)))
        }
        if plain := {name: text(node) for name, node in env.items() if name not in computed}:
            self._keys["env"] = plain
        lines, scripts = self._exports(computed), []
        self._variables = set(env)
        for step in items(steps):
            if "uses" in pairs(step):
                self._use(step)
            else:
                scripts.append(self._run(step, defaults))
        if not scripts:
            raise Untranslatable(steps, "it has no `run` step")
        body = "\n".join([*lines, *scripts]) + "\n"
        exports = [f"export {name}={value}\n" for name, value in _EXPORTS.items() if name in body]
        return self._keys | {"run": "".join(exports) + body}
