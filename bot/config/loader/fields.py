"""Field types that the rule, server and mirror files share."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    ValidationInfo,
    WithJsonSchema,
)

from bot.config.loader import name_mistakes, path_lists
from bot.config.loader.patterns import check_glob, regex

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(
    r"(\d{1,6}(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?) *"
)
_LONGEST = timedelta(days=3650)
# What `isprintable` refuses in an emoji or a script: joiners, a flag's tags, and emoji newer than Python.
_EMOJI_PARTS = re.compile(
    r"(?<=[^\0-\x7f\u200c\u200d])[\u200c\u200d](?=[^\0-\x7f])"
    r"|\U0001f3f4[\U000e0020-\U000e007f]+|[\U0001f000-\U0001faff]"
)


def _duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if text != "0" and (not text or _SPAN.sub("", text)):
        raise ValueError(f"`{value}` is not a duration; give a unit, as in 90s, 45m, 1h30m or 14d")
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in _SPAN.findall(text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"`{value}` is longer than ten years")
    return timedelta(seconds=seconds)


def _spelled(span: timedelta) -> str:
    seconds = round(span.total_seconds())
    unit = next(unit for unit in "dhms" if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"


def _version(value: int) -> int:
    if value != 1:
        raise ValueError(f"this Pullwright reads version 1, not {value}; write `version: 1`, or upgrade")
    return value


def _regex(pattern: str) -> str:
    regex(pattern)
    return pattern


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path | None = (info.context or {}).get("folder")
    try:
        return folder / path.expanduser() if folder else path
    except RuntimeError:
        raise ValueError(f"`{path.parts[0]}` is nobody's home folder; give the whole path") from None


def _label(name: str) -> str:
    printable = _EMOJI_PARTS.sub("", name).isprintable()
    # An empty name or a dot in a URL's path would address all of a pull request's labels.
    if name.strip(". ") == "" or name != name.strip() or len(name) > 50 or not printable:
        raise ValueError("a label's name has 1 to 50 printable characters, and no space at either end")
    return name


def _team(name: str) -> str:
    name = name.strip()
    if not re.fullmatch(r"@?[\w-]+/[\w-][\w.-]*", name, re.ASCII):
        raise ValueError(f"`{name}` is not a team; write each as organisation/team-slug, with no wildcard")
    return name.removeprefix("@").lower()


def _login(name: str) -> str:
    name = name.strip()
    if not re.fullmatch(r"@?[\w-]+(\[bot\])?", name, re.ASCII):
        raise ValueError(f"`{name}` is not a GitHub login; {name_mistakes.not_a_login(name)}")
    return name.removeprefix("@")


def _repo_pattern(text: str) -> str:
    if mistake := name_mistakes.repository(text := text.strip()):
        raise ValueError(f"`{text}` fits no repository; {mistake}")
    return text


def _repo_name(text: str) -> str:
    if "*" in text:
        raise ValueError(f"`{text}` is not a repository, and no wildcard is read here; write owner/name")
    return _repo_pattern(text)


def _trimmed(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


class _TakesOne:
    """Marks a list that also accepts a single value. `bot.config.rules.reference` reads the mark."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {**handler(schema), "takes_one": True}


Item = TypeVar("Item")
# A list that may also be written as a single value.
Many = Annotated[
    tuple[Item, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    _TakesOne(),
]

Version = Annotated[int, AfterValidator(_version), WithJsonSchema({"const": 1})]
Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    PlainSerializer(_spelled, when_used="json"),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"const": 0}]}),
]
Glob = Annotated[str, AfterValidator(check_glob)]
Regex = Annotated[str, AfterValidator(_regex)]
Trimmed = Annotated[str, BeforeValidator(_trimmed)]
BranchPattern = Annotated[Trimmed, AfterValidator(lambda name: name.removeprefix("refs/heads/"))]
# Lists of path patterns. In a PathFilter, a list of only `!` patterns means every other file.
PathList = Annotated[Many[Glob], AfterValidator(path_lists.as_gitignore)]
PathFilter = Annotated[PathList, AfterValidator(path_lists.or_all_but)]
RepoPattern = Annotated[str, AfterValidator(_repo_pattern)]
RepoName = Annotated[str, AfterValidator(_repo_name)]
LocalPath = Annotated[Path, AfterValidator(_beside_file)]
LabelName = Annotated[str, AfterValidator(_label)]
Team = Annotated[str, AfterValidator(_team)]
Login = Annotated[str, AfterValidator(_login)]
CheckName = Annotated[str, Field(min_length=1, max_length=100), BeforeValidator(_trimmed)]
