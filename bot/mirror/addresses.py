"""Replaces internal people in a message by their public names, however loosely the lines are written."""

import re
from collections.abc import Callable, Container

from bot.git.objects import GitPerson

_ADDRESS = re.compile(
    r"(?<![\w.%+-])(?!git@[\w.-]++:\S)"  # That is a repository.
    r"[\w.%+-]++(?:\[bot\])?@[\w-]++(?:\.[A-Za-z][\w-]*+|\.[\w-]++(?=\.[A-Za-z]))++"
)
# A line that names people, with the indented lines that continue its value.
_CREDIT = re.compile(
    r"^(?P<key>(?P<indent>[ \t*>-]*+)(?:[A-Za-z][A-Za-z_ -]{0,30}(?:[-_ ]by|-to|-with)"
    r"|(?:Co-?)?Authors?|Committer|Cc|From)(?:[ \t]*+[:=]|(?<=-by)(?=[ \t]))[ \t]*+)"
    r"(?P<value>.*(?:\n(?P=indent)[ \t]++(?![\w -]{1,40}:)\S.*)*)",
    re.IGNORECASE | re.MULTILINE,
)
_KEYED = re.compile(r"[ \t*]*+[A-Za-z][\w-]*+[ \t]*+[:=]")
# Git also takes an address with no domain, or no @ at all. A type such as `List<String>` is not an address.
_LOCAL_ADDRESS = re.compile(r"([^<>]*+)(?:(?<!\w)|(?=<[^<>]*@))<([^<>]*+)>|([\w.+-]++@[A-Za-z][\w-]*+)\s*$")


def people_named(text: str) -> list[GitPerson]:
    """Return everyone whose address is in a trailer's value, with the name that comes before it."""
    people, position = [], 0
    for found in _ADDRESS.finditer(text):
        name = text[position : found.start()].rpartition(">")[2].removesuffix("mailto:")
        people.append(GitPerson(" ".join(name.strip(" \t\n,;&<()[]").removeprefix("and ").split()), found[0]))
        position = found.end()
    if not people and (local := _LOCAL_ADDRESS.match(text.strip())):
        return [GitPerson((local[1] or "").strip(), (local[3] or local[2]).strip())]
    return people


def with_public_people(text: str, public: Callable[[GitPerson], GitPerson], internal: Container[str]) -> str:
    """Return the message with each person in a trailer replaced by `public(person)`.

    In running text an address may be anybody's, so only the `internal` ones, in lower case, and those in
    angle brackets are replaced.
    """

    def credit(found: re.Match[str]) -> str:
        named = people_named(found["value"])
        if (mapped := [public(person) for person in named]) == named:
            return found[0]
        return "\n".join(dict.fromkeys(f"{found['key']}{person}" for person in mapped))

    def elsewhere(line: str) -> str:
        keyed = _KEYED.match(line) is not None

        def address(found: re.Match[str]) -> str:
            is_person = keyed or found[0].lower() in internal or line.endswith("<", 0, found.start())
            return public(GitPerson("", found[0])).email if is_person else found[0]

        return _ADDRESS.sub(address, line)

    pieces, position = [], 0
    for found in _CREDIT.finditer(text):
        pieces += ["\n".join(map(elsewhere, text[position : found.start()].split("\n"))), credit(found)]
        position = found.end()
    return "".join([*pieces, "\n".join(map(elsewhere, text[position:].split("\n")))])
