"""Detects a list or a regular expression that was written where a plain name is expected.

Real names can contain commas, brackets and spaces, so each test looks for a form that is very rare in names.
Each function returns the end of an error message that begins with the text, or None if the text looks fine.
"""

import re
from collections.abc import Sequence

_ONLY_STAR = "`*` is the only wildcard"
_REGEX = r"^\^|[\w)\]*]\$$|\w\|\w|\)\||\.\+|\\[\w.\[(/-]|\(\?|\[\w-\w\]|^/.+/i?$|^~=|\|\|"
# Finds a `.*` that was meant as a regular expression. `v1.*` and `.**` are taken to mean a real dot.
_DOT_STAR = r"(?<!\d)\.\*(?!\*)"
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
# Well-known Apps, which people often write without the `[bot]` in their logins.
_APPS = ("dependabot", "github-actions", "renovate", "pre-commit-ci", "copybara-service")
_LOGIN = r"[\w-]+(\[bot\])?"
# Longer than any real name, and short enough to keep the searches fast.
_LONGEST = 1000


def _as_list(parts: Sequence[str]) -> str:
    quoted = (part if re.fullmatch(r"\w[\w ./-]*", part) else f'"{part}"' for part in parts[:5] if part)
    return f"is read as one name; write a list, as in [{', '.join(quoted)}]"


def _items(text: str) -> list[str]:
    return [part.strip(" \"'").removeprefix("- ") for part in re.split(r"[,;\n]", text)]


def list_in_text(text: str, commas: bool, spaces: bool = True) -> str | None:
    """Detect a list that was written as one string.

    With `commas`, plain commas are enough to suggest a list. With `spaces`, its items may contain spaces.
    """
    if "\n" in text:
        return _as_list(_items(text))
    if re.fullmatch(r"""\[[^\[\]]*,[^\[\]]*\]|\{.*,.*\}|\[["'].*["']\]|(["']).*\1""", text):
        return _as_list(_items(text[1:-1]))
    if text.startswith("- ") and " - " in text:
        return _as_list(text[2:].split(" - "))
    if "${{" not in text and re.search(r"\{[^{}]*,[^{}]*\}", text):
        return f"has braces, but {_ONLY_STAR}; list each name"
    parts = _items(_BRACKETED.sub("", text))
    if commas and len(parts) > 1 and (spaces or not any(" " in part for part in parts)):
        return _as_list(_items(text))
    return None


def _pattern(text: str) -> str | None:
    """Detect regular-expression or glob syntax in a name, where `*` is the only wildcard."""
    if not text:
        return "is empty; give a name"
    if text.startswith("!"):
        return "starts with `!`, which excludes nothing here; use a condition with `not`"
    if re.search(_REGEX, text):
        return f"looks like a regular expression, but {_ONLY_STAR}; list each name, or write it like `wip*`"
    if any(one != other and one.lower() == other.lower() for one, other in re.findall(r"\[(\w)(\w)\]", text)):
        return f"has a choice of letters in brackets, but {_ONLY_STAR}; write the name itself"
    if re.search(_DOT_STAR, text):
        plain, dotted = text.replace(".*", "*"), text.replace(".*", ".**")
        return f"asks for a dot, as {_ONLY_STAR}; write `{plain}`, or `{dotted}` if the dot is meant"
    return None


def operators(text: str) -> str | None:
    """Detect names joined by an "or" or an "and". Real names have them too, so a list item is not tested."""
    either, both = (re.split(joint, text) for joint in (r"\s*\|\s+|\s+\|\s*| OR ", r"\s*&&\s*| AND "))
    if len(either) == len(both) == 1:
        return None
    fix = _as_list(either) if either[1:] else "is read as one name; ask for each under `all`"
    return f"{fix}. If it is one name, put it in a list of its own"


def label(text: str, bare: bool) -> str | None:
    """Detect a mistaken label. `bare` means that it is not inside a list, so a comma is suspect."""
    if found := list_in_text(text, commas=True, spaces=bare) or _pattern(text):
        return found
    if len(text.replace("*", "")) > 50:
        return "is longer than a label can be, which is 50 characters; list each label"
    return None


def check(text: str, bare: bool) -> str | None:
    """Detect a mistaken check name. `bare` is as for `label`."""
    if found := list_in_text(text, commas=bare, spaces=False):
        return f"{found}; if it is one name, put `*` for its commas"
    # A matrix puts its values in brackets after the name, and they may be anything: `build (Release|x64)`.
    plain = re.sub(r" \([^()]*\)", " ()", text)
    return _pattern(plain) or (operators(text) if bare and operators(plain) else None)


def branch(text: str) -> str | None:
    """Detect a mistaken branch name."""
    if found := list_in_text(text, commas=True) or _pattern(text):
        return found
    if text.startswith(("origin/", "refs/")):
        return f"is not a branch's own name; write `{re.sub(r'^(refs/[^/]*/)?(origin/)?', '', text)}`"
    if text.endswith("/"):
        return f"ends in a slash; write `{text}*`"
    if ":" in text:
        return f"has a colon, which no branch has; write `{text.rpartition(':')[2]}`"
    if re.search(r"[\s~^?\[\\|]|\.\.|//|^[/$.]|\.$", text):
        return f"can be no branch's name, and {_ONLY_STAR}; list each branch"
    return None


def login(text: str) -> str | None:
    """Detect a well-known App's login that lacks its `[bot]`."""
    if (name := text.removeprefix("@").lower()) in _APPS:
        return f'is an App, whose login ends in [bot]; write "{name}[bot]"'
    return None


def not_a_login(text: str) -> str:
    """Suggest a fix for a text that is not a valid login."""
    if len(parts := re.split(r"[,;|\s]+", re.sub(r"^\[(.*)\]$", r"\1", text).strip())) > 1:
        return f"it {_as_list(parts)}"
    if "*" in text:
        return "no wildcard is read, so list each account"
    if text.startswith("app/"):
        return f'write "{text[4:]}[bot]"'
    return "a team cannot stand here" if "/" in text else "an App's ends in [bot]"


def exemption(text: str) -> str | None:
    """Detect an entry of `cla.exempt` that is neither one login nor one e-mail address."""
    if re.fullmatch(f"@?{_LOGIN}", text, re.ASCII):
        return login(text)
    if text.isascii() and re.fullmatch(r"[^\s@,;|*<>\\^]+@[\w.-]+", text):
        return None
    if named := re.fullmatch(r"[^<>]*<([^<>\s]+)>", text):
        return f"holds a name, which anyone can type; write `{named[1]}`"
    if re.fullmatch(r"\*?@?[\w-]+(\.[\w-]+)+", text):
        return "is a domain; list each address, or put the domain on a company's list"
    return f"is neither one login nor one address in ASCII; {not_a_login(text)}"


def repository(text: str) -> str | None:
    """Suggest a fix for a text that can match no `owner/name`, or return None if it can."""
    if len(parts := re.split(r"[,;\s]+", text.strip("[]"))) > 1 and "{" not in text:
        return f"it {_as_list(parts)}"
    plain = re.sub(r"^(\w+://[^/]+/|git@[^:]+:|github\.com/|[@/])|(\.git)?/*$", "", text)
    if plain != text and plain.count("/") == 1:
        return f"write `{plain}`"
    if re.fullmatch(r"[\w-]+/?", text, re.ASCII):
        return f"write owner/name, or `{text.rstrip('/')}/*` for all of that owner's"
    if not re.fullmatch(r"[\w*-]+/[\w.*-]+|[\w-]*\*[\w.*-]*", text, re.ASCII):
        return "write owner/name, in which * is any text, and nothing else is special"
    found = _pattern(text)
    return found and f"it {found}"


def expression(text: str, one_line: bool) -> str | None:
    """Detect a mistake in the regular expression for a title (`one_line`) or a description."""
    if "\b" in text:
        return "holds a backspace, which is what YAML makes of \\b in double quotes; use single quotes"
    if re.search(r"(?<!\\)\\\\[bdsw](?![a-z]{2})", text):
        return "asks for a backslash; outside double quotes write one, or [\\\\] if it is meant"
    if one_line and "\n" in text:
        return "has a line break, which no title has; join alternatives with |"
    if slashed := re.fullmatch(r"/(\^.*|.*\$|.*(?=/i$))/(i?)", text):
        return f"asks for its slashes too; write `{'(?i)' * len(slashed[2])}{slashed[1]}`"
    if bracketed := re.fullmatch(r"((?:\(\?i\))?\^?)\[([A-Z]{3,}|\w+( \w+)+)\]", text):
        return f"matches any one of those letters; write `{bracketed[1]}\\[{bracketed[2]}\\]`"
    return None


def cut_at_comma(text: str, following: Sequence[str]) -> str | None:
    """Detect a name that YAML split at a comma, as in `[test (ubuntu, 3.11)]`."""
    if text.count("(") > text.count(")"):
        for index, other in enumerate(following):
            if other.count(")") > other.count("("):
                return f'was cut at a comma; write "{", ".join([text, *following[: index + 1]])}" in quotes'
    return None


def too_long(text: str) -> str | None:
    return (
        f"is over {_LONGEST:,} characters long; give each name as its own item" if text[_LONGEST:] else None
    )
