"""The types of the mirror file's values: addresses, names, paths and patterns."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
)

from bot.config.loader.fields import Regex
from bot.config.loader.patterns import search
from bot.config.loader.ref_names import is_ref_name
from bot.config.mirror.copybara_globs import check_copybara_glob
from bot.config.mirror.globs import check_mirror_glob


def _url(url: str, info: ValidationInfo) -> str:
    if scheme := re.match(r"([\w+.-]+)(://|::)", url):
        if scheme[0] not in ("https://", "http://", "ssh://", "file://"):
            raise ValueError("use an https://, http://, ssh:// or file:// URL, or a path")
        return url
    if re.match(r"[^/-][^/]*:", url):
        return url
    try:
        return str((((info.context or {}).get("folder") or Path()) / Path(url).expanduser()).resolve())
    except RuntimeError:
        raise ValueError(f"`{url}` names an unknown user's home folder, or a loop of links") from None


def _branch(name: str) -> str:
    if not is_ref_name(name):
        raise ValueError(f"`{name}` is not a name that git allows for a branch")
    return name.removeprefix("refs/heads/")


def _pin(name: str) -> str:
    if not is_ref_name(name) or re.match("refs/(?!tags/)", name):
        raise ValueError(f"`{name}` is not a tag's name or a commit's id")
    return name.lower() if re.fullmatch("[0-9A-F]{40}", name) else name.removeprefix("refs/tags/")


def _name_or_pattern(name: str) -> str:
    if name.count("*") > 1 or not is_ref_name(name.replace("*", "x")):
        raise ValueError(f"`{name}` is not a name that git allows; a pattern has one *, such as release/*")
    if re.search(r"^!|\{.*,.*\}", name):
        raise ValueError(f"`{name}` would be taken as a plain name; a pattern has one *, and no ! or braces")
    return re.sub(r"^refs/(heads|tags)/", "", name)


def _paired(names: dict[str, str]) -> dict[str, str]:
    for public, internal in names.items():
        if ("*" in public) != ("*" in internal):
            raise ValueError(f"`{public}` and `{internal}` must both have a *, or neither")
    return names


def _same_names(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: name for name in names}
    return value


def _on_or_off(value: object) -> object:
    """Let `true` stand for a section's defaults, and `false` for no section."""
    word = str(value).lower()
    return {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else value


def _lfs_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", url):
        raise ValueError("use an https:// or http:// URL, and give the password as `token`")
    return url.rstrip("/")


def _ref_pattern(pattern: str) -> str:
    if (
        pattern.count("*") != 1
        or not pattern.startswith("refs/")
        or not is_ref_name(pattern.replace("*", "x"))
    ):
        raise ValueError("give full ref names with one *, such as refs/heads/public/*")
    return pattern


def _inner_path(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or ".git" in map(str.lower, parts) or "\\" in path or not path.isprintable():
        raise ValueError(f"`{path}` is not a path inside the repository; separate folders with /")
    return "/".join(parts)


def _name(name: str) -> str:
    if "/" in name or _inner_path(name) != name:
        raise ValueError(f"`{name}` is not a file's name; `move` changes folders")
    return name


def _person(text: str) -> str:
    if not re.fullmatch(r"[^<>\n]+ <[^<>\s]+>", text):
        raise ValueError(f"`{text}` is not an author; write it as Name <address>")
    return text


def _trailer(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name) or name.lower().startswith("pullwright-"):
        raise ValueError(
            "a trailer's name has letters, digits and hyphens, and does not start with Pullwright-"
        )
    return name


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{12,40}", text):
        raise ValueError(f"`{text}` is not a commit id; give at least 12 of its digits")
    return text.lower()


def _selective(pattern: str) -> str:
    if search(pattern, "") and search(pattern, "\0"):
        raise ValueError(f"`{pattern}` matches everything, so nothing could be exported")
    return pattern


def _mark(pattern: str) -> str:
    if found := re.fullmatch(r"\^?\[([^\[\]]+)\]\$?", pattern):
        raise ValueError(f"`{pattern}` matches any one of those characters; write '\\[{found[1]}\\]'")
    return pattern


def _glob(glob: str, info: ValidationInfo) -> str:
    is_copybaras = (info.context or {}).get("glob_syntax") == "copybara"
    return check_copybara_glob(glob) if is_copybaras else check_mirror_glob(glob)


Text = Annotated[str, Field(min_length=1)]
Glob = Annotated[str, AfterValidator(_glob)]
Branch = Annotated[str, AfterValidator(_branch)]
Pin = Annotated[str, AfterValidator(_pin)]
RefName = Annotated[str, AfterValidator(_name_or_pattern)]
RefNames = Annotated[dict[RefName, RefName], BeforeValidator(_same_names), AfterValidator(_paired)]
Url = Annotated[Text, AfterValidator(_url)]
LfsUrl = Annotated[str, AfterValidator(_lfs_url)]
FileName = Annotated[str, AfterValidator(_name)]
CommitId = Annotated[str, AfterValidator(_commit)]
BranchPrefix = Annotated[str, AfterValidator(lambda prefix: _branch(prefix + "x")[:-1])]
CommitMark = Annotated[Regex, AfterValidator(_selective), AfterValidator(_mark)]
SelectiveRegex = Annotated[Regex, AfterValidator(_selective)]
RefPattern = Annotated[str, AfterValidator(_ref_pattern)]
TrailerName = Annotated[str, AfterValidator(_trailer)]
NonEmptyFileName = Annotated[Text, AfterValidator(_name)]
InnerPath = Annotated[str, AfterValidator(_inner_path)]
Author = Annotated[str, AfterValidator(_person)]
Command = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
]
ON_OR_OFF = BeforeValidator(_on_or_off)
