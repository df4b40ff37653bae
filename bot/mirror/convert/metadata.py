"""Translates `authoring` and the `metadata` transformations, so that no more is told than Copybara tells."""

import re
from collections.abc import Callable
from typing import Any

from bot.mirror.batches import MAX_LISTED_CHANGES
from bot.mirror.convert.calls import Call, ConversionReport, NoEquivalent

_LABEL = re.compile(r"\$\{(\w+)\}")
_WHOLE = r"(?s)\A.*"
_FIRST_LINE = r"\A(.*)(?s:.*)"
_OWN_LABELS = ("COPYBARA_INTEGRATE_REVIEW", "ORIGINAL_AUTHOR")
_TITLE = "Project import"
# Copybara takes the others from the run or the origin, and not from the message.
_IN_A_MESSAGE = re.compile(r"(?!(COPYBARA|FLAG|GERRIT|GIT|GITHUB|GITLAB)_)[\w-]+", re.ASCII)


def _author(call: Call, text: str) -> str:
    if not (found := re.fullmatch(r"([^<>]+)<([^<>\s]+)>", text.strip())):
        raise NoEquivalent(call, f"needs an author as `Name <address>`, not `{text}`")
    return f"{' '.join(found[1].split())} <{found[2]}>"


def _java_replacement(text: str) -> str:
    def respelled(found: re.Match[str]) -> str:
        return found[1].replace("$", "$$") if found[1] else f"${{{found[2] or found[3]}}}"

    return re.sub(r"\\(.)|\$(\d)|\$\{(\w+)\}", respelled, text, flags=re.DOTALL)


class Metadata:
    def __init__(self, squashes: bool, findings: ConversionReport) -> None:
        self.squash = {"title": _TITLE, "changes": "hide"} if squashes else {}
        self.authors: dict[str, Any] = {}
        self.rewrites: list[dict[str, str]] = []
        self.forbid: list[str] = []
        self._default, self._findings = "", findings
        self._skips: list[str] = []
        self._may_add_labels = False

    def authoring(self, call: Call) -> None:
        if call.name in ("authoring.pass_thru", "authoring.overwrite"):
            self._default = _author(call, call.take(default=str).default)
            self.authors = {"default": self._default} if call.name.endswith("overwrite") else {}
        elif call.name in ("authoring.allowed", "authoring.whitelisted"):
            given = call.take(default=str, allowlist=[], whitelist=[])
            self._default = _author(call, given.default)
            self.authors = {"default": self._default, "keep": call.texts(given.allowlist + given.whitelist)}
        else:
            raise NoEquivalent(call)

    def _without_labels(self, call: Call, text: str) -> str:
        if labels := _LABEL.findall(text):
            self._findings.note(call, f"cannot fill in {', '.join(labels)}; that part is left out")
        return _LABEL.sub("", text).strip() or _TITLE

    def _fix_message(self, text: str) -> None:
        if self.squash:
            self.squash = {"title": text, "changes": "hide"}
        else:
            self.rewrites.append({"pattern": _WHOLE, "to": text.replace("$", "$$")})

    def _withhold_list(self, call: Call, why: str) -> None:
        """List no changes, where the mirror's list could show what Copybara's does not."""
        if self.squash.get("changes") in ("subjects", "messages"):
            self.squash["changes"] = "hide"
            self._findings.note(call, f"{why}, which the mirror cannot do; it lists no changes instead")

    def _squash_notes(self, call: Call) -> None:
        shown = dict.fromkeys(("compact", "show_ref", "show_author", "show_description"), True)
        given = call.take(prefix="", max=100, **shown, oldest_first=False, use_merge=True)
        title = self._without_labels(call, given.prefix)
        if not given.show_author:
            self.authors = {"default": self._default}
        if not given.show_description or given.max < 1:
            self._fix_message(title)
        elif self.squash:
            if given.max < MAX_LISTED_CHANGES:
                self._findings.note(call, f"has `max`; the mirror lists up to {MAX_LISTED_CHANGES} changes")
            self.squash = {"title": title, "changes": "subjects" if given.compact else "messages"}
            if not given.use_merge:
                self._withhold_list(call, "leaves merges out of its list")
        elif given.compact:
            self.rewrites.append({"pattern": _FIRST_LINE, "to": "${1}"})

    def _replace_message(self, call: Call) -> None:
        text = call.take(text=str, ignore_label_not_found=False).text
        if "${COPYBARA_CURRENT_MESSAGE}" in text:
            self._adds_text(call)
        elif "${COPYBARA_CURRENT_MESSAGE_TITLE}" in text and not self.squash:
            self.rewrites.append({"pattern": _FIRST_LINE, "to": "${1}"})
            self._adds_text(call)
        else:
            self._fix_message(self._without_labels(call, text))

    def _scrubber(self, call: Call) -> None:
        given = call.take(regex=str, msg_if_no_match=None, fail_if_no_match=False, replacement="")
        rule = {"pattern": given.regex, "to": _java_replacement(given.replacement)}
        if given.fail_if_no_match:
            self._findings.note(
                call, "does not stop at a message that lacks a match; it sends no text instead"
            )
        if given.msg_if_no_match is not None or given.fail_if_no_match:
            rule["otherwise"] = call.texts([given.msg_if_no_match or ""])[0]
        self._withhold_list(call, "edits the finished list of changes")
        self.rewrites.append(rule)

    def _remove_label(self, call: Call) -> None:
        self.rewrites.append({"pattern": rf"^{re.escape(call.take(name=str).name)} *[:=].*\n?", "to": ""})

    def _verify_match(self, call: Call) -> None:
        given = call.take(regex=str, verify_no_match=False)
        if not given.verify_no_match:
            raise NoEquivalent(call, "has no equivalent without `verify_no_match`")
        self._findings.note(call, "became a `forbid`, which checks files too")
        self.forbid.append(given.regex)

    def _map_author(self, call: Call) -> None:
        flags = ("reversible", "noop_reverse", "fail_if_not_found", "reverse_fail_if_not_found")
        given = call.take(authors=dict, **dict.fromkeys((*flags, "map_all_changes"), False))
        if "map" in self.authors:
            raise NoEquivalent(call, "comes after another; join the two")
        mapped = {}
        for old, new in zip(given.authors, call.texts(given.authors.values()), strict=True):
            if not (address := re.search(r"[^<>\s]+@[^<>\s]+", old)):
                raise NoEquivalent(call, f"maps `{old}` by name; give the address")
            # Copybara maps what `authoring` has let through.
            if "default" not in self.authors or address[0] in self.authors.get("keep", ()):
                mapped[address[0]] = _author(call, new)
        self.authors["map"] = mapped
        if given.fail_if_not_found:
            self._findings.note(call, "does not stop at an unknown author; the default author stands in")
            self.authors = {"default": self._default, "map": mapped}

    def _adds_text(self, call: Call) -> None:
        if not any(label in _OWN_LABELS for label in (*call.args[:1], call.kwargs.get("name"))):
            self._findings.note(call, "adds text to messages, which the mirror does not add")

    def _use_last_change(self, call: Call) -> None:
        if self.squash:
            self._findings.note(call, "is left out; `squash.changes` can list the changes instead")

    def _set_message(self, call: Call) -> None:
        self._fix_message(call.take(message=str).message.strip() or _TITLE)

    def _skip(self, call: Call) -> None:
        label = call.take(label=str).label
        if self.squash:
            raise NoEquivalent(call, "skips a whole squash; the mirror skips single commits")
        if self._may_add_labels or not _IN_A_MESSAGE.fullmatch(label):
            raise NoEquivalent(call, "may find a label that is not in the commit's own message")
        # A label without a value does not count, and neither does a line that is a URL.
        self._skips.append(rf"^{label}( +[:=]|=)( .|[^ \n])|^{label}:( .|[^ /\n]|/($|[^/]))")

    def add(self, call: Call) -> None:
        if call.name == "ctx.find_label":
            return self._skip(call)
        self._may_add_labels = True
        readers: dict[str, Callable[[Call], None]] = {
            "squash_notes": self._squash_notes,
            "replace_message": self._replace_message,
            "scrubber": self._scrubber,
            "remove_label": self._remove_label,
            "verify_match": self._verify_match,
            "map_author": self._map_author,
            "use_last_change": self._use_last_change,
            "add_header": self._adds_text,
            "expose_label": self._adds_text,
            "ctx.set_message": self._set_message,
            "ctx.add_label": self._adds_text,
            "ctx.add_text_before_labels": self._adds_text,
            # An import keeps its author without any label.
            "save_author": lambda _: None,
            "restore_author": lambda _: None,
        }
        if not (reader := readers.get(call.name.removeprefix("metadata."))):
            raise NoEquivalent(call)
        return reader(call)

    def settings(self) -> dict[str, Any]:
        is_hidden = self.squash.get("changes") == "hide"
        authors = {"default": self._default} if is_hidden else self.authors
        return {
            "squash": self.squash,
            "skip_commits": list(dict.fromkeys(self._skips)),
            "authors": {key: value for key, value in authors.items() if value},
            "messages": {"rewrite": self.rewrites} if self.rewrites and not is_hidden else {},
        }
