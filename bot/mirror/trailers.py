"""Tells a message's internal trailers, such as `Ticket: 12`, from closing lines such as `After: 3 ms`."""

import re
from collections.abc import Container

TRAILER = re.compile(r"([A-Za-z][\w-]*|Differential Revision):[ \t]|([A-Z][A-Z0-9_]*)=")
# These are internal wherever they stand, such as in the middle of a squashed message.
_ALWAYS_INTERNAL = re.compile(
    r"""[ \t*]*+(?:((?i:
        Change-Id | Reviewed-on | Reviewed[ -]by | Approved-by | Reviewers | Subscribers | Bug
        | Internal-[\w-]+ | Differential[ ]Revision | Maniphest[ ]Tasks | Related[ ]work[ ]items | git-svn-id
    )):[ ]|(BUG|R|TBR)=)""",
    re.VERBOSE,
)
# Keys that name a record or a person, whatever follows them.
_RECORD_KEY = re.compile(
    r"""(?:ticket|issue|task|bug|defect|incident|case|story|epic|sprint|project|team|owner|customer|client
    |partner|review|reviewer|approver|approval|tag|label|topic|branch|link|url|ref|reference|doc|design|note
    |test|flag|build|source|origin|contact)s?|fix(?:es|ed)?|close[sd]?|resolve[sd]?|related|see|cc|to|from
    |jira|rdar|tested|testing|internal\w*|private\w*|confidential|secret""",
    re.IGNORECASE | re.VERBOSE,
)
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
    """Whether a closing `key: value` line was written for the reader. In doubt, it is a trailer."""
    has_reference = _REFERENCE.search(value) is not None
    if _PROSE_KEY.fullmatch(key):
        return not has_reference or len(value.split()) > 1
    if has_reference or _RECORD_KEY.fullmatch(key):
        return False
    reads_as_prose = _MEASUREMENT.search(value) or _SENTENCE.match(value)
    return introduced or (key.isalnum() and reads_as_prose is not None)


def _goes_out(item: str, kept: Container[str], introduced: bool) -> bool:
    if not (found := TRAILER.match(item)) or (key := found[1] or found[2]).lower() in kept:
        return True
    # `KEY=value` is a tag, unless the text has just announced a command or a setting.
    return (introduced or not found[2]) and _is_prose(key, item[found.end() :].strip(), introduced)


def _is_always_internal(line: str, kept: Container[str]) -> bool:
    found = _ALWAYS_INTERNAL.match(line)
    return found is not None and (found[1] or found[2]).lower() not in kept


def without_internal_trailers(text: str, kept: Container[str]) -> list[str]:
    """The lines of a message less its internal trailers. `kept` has the keys that go out, in lower case.

    Trailers are looked for in the run of `Key: value` lines, with their indented rest, that ends it.
    """
    items = re.split(r"\n(?![ \t])", text)
    start = len(items)
    while start > 1 and (not items[start - 1] or TRAILER.match(items[start - 1])):
        start -= 1
    body, closing = items[:start], items[start:]
    # A line that ends in a colon introduces the paragraph after it.
    introduced = body[-1].endswith(":")
    for index, item in enumerate(closing):
        introduced &= bool(item) or index == 0
        if _goes_out(item, kept, introduced):
            body.append(item)
    subject, *lines = "\n".join(body).split("\n")
    return [subject, *(line for line in lines if not _is_always_internal(line, kept))]
