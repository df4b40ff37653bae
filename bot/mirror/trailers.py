"""Tells a message's internal trailers, such as `Ticket: 12`, from closing lines such as `After: 3 ms`."""

import re
from collections.abc import Container

TRAILER = re.compile(r"([A-Za-z][\w-]*|Differential Revision):[ \t]|([A-Z][A-Z0-9_]*)=")
# These are internal wherever they stand, such as in the middle of a squashed message.
_ALWAYS_INTERNAL = re.compile(
    r"""^(?P<indent>[ \t*]*+)(?:
        (?P<tool>(?i:
            Change-Id | Reviewed-on | Reviewed[ -]by | Approved-by | Reviewers | Subscribers | Bug
            | Internal-[\w-]+ | Differential[ ]Revision | Maniphest[ ]Tasks | Related[ ]work[ ]items
            | git-svn-id
        )):[ ]
        | (?P<tag>BUG|R|TBR)=
        | (?P<ticket>(?=[A-Z])(?i:(?:Ticket|Jira|Task|Story|Epic|Incident|Bug)s?)):[ \t]*+
            (?:[A-Z]{2,12}-\d | b/\d | \w++:// | [#T]?\d++(?:,|$))
    ).*(?:\n(?P=indent)[ \t]++\S.*)*\n?""",
    re.MULTILINE | re.VERBOSE,
)
# These often stand among or below the trailers, and must not hide them.
_AMONG_TRAILERS = re.compile(r"\[[^\]\n]*+\]$|-{3,}$|(?:BREAKING CHANGE|Test Plan):")
# A key that was left empty, or has no space after its colon.
_LOOSE_TRAILER = re.compile(r"([A-Z][\w-]*+):(?:\Z|(?=[\w#]))")
# Keys that name a record or a person, whatever follows them.
_RECORD_KEY = re.compile(
    r"""(?:ticket|issue|task|bug|defect|incident|case|story|epic|sprint|project|team|owner|customer|client
    |partner|review|reviewer|approver|approval|tag|label|topic|branch|link|url|ref|reference|doc|design|note
    |test|flag|build|source|origin|contact)s?|fix(?:es|ed)?|close[sd]?|resolve[sd]?|related|see|cc|to|from
    |jira|rdar|tested|testing|internal\w*|private\w*|confidential|secret""",
    re.IGNORECASE | re.VERBOSE,
)
# Those of these keys that people also use to open a title.
_TITLE_KEY = re.compile(r"fix(?:es|ed)?|docs?|tests?|testing|build|client|flags?", re.IGNORECASE)
# Keys with which people open a sentence.
_PROSE_KEY = re.compile(
    r"""(?:warning|example|result|benchmark|reason|caveat|limitation|output|input|error|alternative|detail
    |side-effect|trade-off|follow-up)s?|before|after|old|new|was|now|previously|expected|actual|caution
    |important|usage|why|motivation|rationale|summary|problem|solution|cause|impact|workaround|migration
    |performance|speed-?up|todo|nb|ps|tldr|also|breaking(?:-change)?|deprecated|added|changed|removed""",
    re.IGNORECASE | re.VERBOSE,
)
# An address, a link, a person's handle, or the id of a ticket or a commit.
_REFERENCE = re.compile(r"@|://|\b(?:[A-Z]{2,12}-\d|(?:b|cl|go)/\w|[0-9a-f]{12})|[#!]\d")
_MEASUREMENT = re.compile(r"\d ?(?:%|(?:x|[mnuµ]?s|sec|min|[KMGT]i?B|[KMGT]?FLOPs?|\w{1,8}/s)\b)")
_SENTENCE = re.compile(r"\S+(?: [a-z]+,?){2}")


def _is_prose(key: str, value: str, introduced: bool) -> bool:
    """Tell whether a closing `key: value` line was written for the reader. In doubt, it is a trailer."""
    has_reference = _REFERENCE.search(value) is not None
    if _PROSE_KEY.fullmatch(key):
        return not has_reference or len(value.split()) > 1
    if has_reference or _RECORD_KEY.fullmatch(key):
        return False
    reads_as_prose = _MEASUREMENT.search(value) or _SENTENCE.match(value)
    return introduced or (key.isalnum() and reads_as_prose is not None)


def _key_and_value(item: str) -> tuple[str, str] | None:
    if found := TRAILER.match(item):
        return found[1] or found[2], item[found.end() :].strip()
    found = _LOOSE_TRAILER.match(item)
    return (found[1], item[found.end() :]) if found and _RECORD_KEY.fullmatch(found[1]) else None


def _is_tag(item: str, key: str) -> bool:
    return item.startswith(f"{key}=")


def _goes_out(item: str, kept: Container[str], introduced: bool) -> bool:
    if not (parts := _key_and_value(item)) or parts[0].lower() in kept:
        return True
    # `KEY=value` is a tag, unless the text has just announced a command or a setting.
    return (introduced or not _is_tag(item, parts[0])) and _is_prose(*parts, introduced)


def _may_close(item: str) -> bool:
    return not item or _key_and_value(item) is not None or _AMONG_TRAILERS.match(item) is not None


def _is_title(line: str) -> bool:
    """Tell whether a line from below a merge's subject is a title, such as `Parser: fix a crash`."""
    if _ALWAYS_INTERNAL.match(line):
        return False
    if not (parts := _key_and_value(line)):
        return True
    key, value = parts
    if _is_tag(line, key) or (_RECORD_KEY.fullmatch(key) and not _TITLE_KEY.fullmatch(key)):
        return False
    if " " not in value:
        return key.islower() and not _REFERENCE.search(value)
    return key.islower() or "-" not in key


def without_internal_trailers(text: str, kept: Container[str], written_subject: str) -> list[str]:
    """Return a message's lines without its internal trailers.

    `kept` has the keys that go out, in lower case. Trailers are looked for in the run of `Key: value` lines,
    with their indented continuations, that ends the message. The subject is never a trailer, unless
    `written_subject` was removed and a trailer has moved up to its place.
    """
    first_line = text.partition("\n")[0]
    if first_line not in written_subject and not _is_title(first_line):
        text = f"\n{text}"
    items = re.split(r"\n(?![ \t])", text)
    start = len(items)
    while start > 1 and _may_close(items[start - 1]):
        start -= 1
    body, closing = items[:start], items[start:]
    # A line that ends in a colon introduces the paragraph after it.
    introduced = body[-1].endswith(":")
    for index, item in enumerate(closing):
        introduced &= bool(item) or index == 0
        if _goes_out(item, kept, introduced):
            body.append(item)

    def if_kept(found: re.Match[str]) -> str:
        return found[0] if (found["tool"] or found["tag"] or found["ticket"]).lower() in kept else ""

    subject, _, rest = "\n".join(body).partition("\n")
    return [subject, *_ALWAYS_INTERNAL.sub(if_kept, rest).split("\n")]
