"""Reading a file of signatures into entries for the record: all of it, or none with every problem named."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import charset_normalizer
import msgspec

from bot.config.loader import pasted
from bot.model.cla import Action, Archive, LoginLookup, SignatureEntry, entry_id
from bot.model.problems import InvalidFile, Place, Problem
from bot.service.cla import import_rows
from bot.service.cla.import_dates import AmbiguousDate, Moment, Order, order_shown_by, read_moment
from bot.service.cla.import_rows import Row

MAX_BYTES = 256 * 1024 * 1024
MAX_PROBLEMS = 50
_LOGIN = re.compile(
    r"(?:@|(?:https?://)?(?:www\.)?github\.com/)?([A-Za-z0-9][\w-]{0,38}(?:\[bot\])?)/?", re.A
)
_ID = re.compile(r"([1-9]\d{0,14}|[1-9]\d{0,2}(?:[,. ]\d{3}){1,4})(?:[.,]0{1,2})?", re.ASCII)
_STARTS_AS_JSON = re.compile(r"\s*((#|//).*\n\s*){0,20}[\[{]")
_EARLIEST_YEAR = 2000
_STORABLE_YEARS = range(1970, 9000)


@dataclass(frozen=True)
class ImportOptions:
    """What the command line says about a file."""

    agreement: str | None
    now: datetime
    version: str | None = None
    usual_version: str = ""
    """For rows with no version. It is not part of an entry's id, so a second import adds nothing."""
    order: Order | None = None


@dataclass(frozen=True)
class SignatureFile:
    kind: str
    archive: Archive
    notes: tuple[str, ...] = ()


def _refuse(path: Path, message: str, line: int = 1, column: int = 1) -> InvalidFile:
    return InvalidFile([Problem(Place(str(path), line, column), message)])


def _moment(text: str, wanted: ImportOptions) -> Moment | None:
    if not text:
        return None
    try:
        moment = read_moment(text, wanted.order)
    except AmbiguousDate:
        raise ValueError(
            f"the date {text!r} is ambiguous; give --dates day-first or --dates month-first"
        ) from None
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not a date; write it as 2024-03-31T14:05:00Z") from None
    if moment.at.year < _EARLIEST_YEAR or moment.at > wanted.now + timedelta(days=2):
        raise ValueError(f"the date {text!r} is in the future, or before {_EARLIEST_YEAR}")
    return moment


def _person(row: Row) -> tuple[str, int | None]:
    login, id = _LOGIN.fullmatch(row.login), _ID.fullmatch(row.id)
    if row.login and not login:
        hint = "; a table needs a header such as `User Name`" if re.search("[,;\t]", row.login) else ""
        raise ValueError(f"{row.login[:60]!r} is not a GitHub login{hint}")
    if row.id and not id:
        raise ValueError(f"{row.id[:60]!r} is not a GitHub account's numeric id")
    if not (login or id):
        raise ValueError("the row has no login")
    return login[1] if login else "", int(re.sub(r"\D", "", id[1])) if id else None


def _entries(row: Row, kind: str, agreement: str, wanted: ImportOptions) -> Iterator[SignatureEntry]:
    if row.broken:
        raise ValueError(row.broken)
    login, id = _person(row)
    signed, revoked = _moment(row.signed, wanted), _moment(row.revoked, wanted)
    evidence = "; ".join([f"imported from {kind}", *row.evidence])
    version = wanted.version or row.version

    def entry(action: Action, at: datetime | None, details: dict[str, str]) -> SignatureEntry:
        claim = None if id else LoginLookup(min(signed.latest, wanted.now) if signed else wanted.now)
        key = entry_id(agreement, action, id or login.lower(), int(at.timestamp()) if at else None, version)
        named = version or wanted.usual_version
        return SignatureEntry(
            key, agreement, action, login, id, at, named, "", evidence, wanted.now, claim, details
        )

    yield entry("sign", signed.at if signed else None, row.details)
    if revoked:
        if signed and revoked.latest < signed.at:
            raise ValueError(f"revoked at {row.revoked!r}, which is before it was signed")
        yield entry("revoke", max(revoked.at, signed.at) if signed else revoked.at, {})


def _from_rows(
    path: Path, kind: str, found: Iterable[Row], wanted: ImportOptions, in_json: bool
) -> SignatureFile:
    if wanted.agreement is None:
        raise _refuse(path, "say which agreement these people signed, with --agreement ID")
    agreement, rows = wanted.agreement, list(found)
    several = len({row.agreement for row in rows} - {""}) > 1
    shown = order_shown_by(text for row in rows for text in (row.signed, row.revoked))
    wanted = replace(wanted, order=wanted.order or shown)
    entries: dict[str, SignatureEntry] = {}
    problems, notes = [], []
    for row in rows:
        if row.skipped or (several and row.agreement != agreement):
            where = f"{path}: entry {row.line}" if in_json else f"{path}:{row.line}"
            notes.append(f"{where}: left out: {row.skipped or 'it is of another agreement'}")
            continue
        try:
            for entry in _entries(row, kind, agreement, wanted):
                entries.setdefault(entry.id, entry)
        except ValueError as error:
            within = " of signedContributors" if kind == "contributor-assistant" else ""
            about = f"entry {row.line}{within}: " if in_json else ""
            problems.append(Problem(Place(str(path), 1 if in_json else row.line), f"{about}{error}"))
            if len(problems) == MAX_PROBLEMS:
                break
    if problems:
        raise InvalidFile(problems)
    if not entries and (notes or kind == "a list of logins"):
        raise _refuse(path, "the file lists nobody who can be imported")
    return SignatureFile(kind, Archive(entries=tuple(entries.values())), tuple(notes))


def _entry_problem(entry: SignatureEntry) -> str | None:
    times = (entry.at, entry.imported_at, entry.claim and entry.claim.made_by)
    if any(at and at.tzinfo is None for at in times):
        return "a time has no zone"
    if any(at and at.year not in _STORABLE_YEARS for at in times):
        return "a time is out of range"
    if (entry.account_id is None) == (entry.claim is None) or not (entry.login or entry.account_id):
        return "it needs an `account_id`, or else a `login` and a `claim`"
    if entry.claim and (entry.claim.state == "bound") != (entry.claim.account_id is not None):
        return "a claim has an `account_id` when it is bound, and only then"
    if entry.owner is not None and not 0 < entry.owner < 2**63:
        return "the account's id is out of range"
    return "only a signature may lack a time" if entry.at is None and entry.action != "sign" else None


def _renamed(archive: Archive, old: str, new: str) -> Archive:
    """Take one agreement's part of an archive, and give that agreement the name `new`."""

    def id(was: str) -> str:
        return was if old == new else entry_id(new, was)

    return Archive(
        entries=tuple(
            replace(one, id=id(one.id), agreement=new) for one in archive.entries if one.agreement == old
        ),
        list_changes=tuple(
            replace(one, id=id(one.id), listing=replace(one.listing, agreement=new))
            for one in archive.list_changes
            if one.listing.agreement == old
        ),
        texts=tuple(replace(one, agreement=new) for one in archive.texts if one.agreement == old),
    )


def _own_export(path: Path, data: object, wanted: ImportOptions) -> SignatureFile:
    try:
        archive = msgspec.convert(data, Archive)
    except msgspec.ValidationError as error:
        raise _refuse(path, f"this is not an export that this Pullwright can read: {error}") from None
    if b"\\u0000" in msgspec.json.encode(archive).replace(b"\\\\", b""):
        raise _refuse(path, "a text holds the character NUL, which PostgreSQL cannot store")
    for number, entry in enumerate(archive.entries, 1):
        if problem := _entry_problem(entry):
            raise _refuse(path, f"entry {number}: {problem}")
    for number, change in enumerate(archive.list_changes, 1):
        timed = change.at.tzinfo is not None and change.at.year in _STORABLE_YEARS
        if not timed or (change.listing.kind != "domain" and not change.listing.github_id):
            raise _refuse(path, f"list change {number}: it needs a `github_id`, and a time with a zone")
    if wanted.version:
        raise _refuse(path, "a Pullwright export names its own versions; leave out --version")
    in_file = {one.agreement for one in archive.entries} | {
        one.listing.agreement for one in archive.list_changes
    }
    if wanted.agreement is None or not in_file:
        return SignatureFile("Pullwright", archive)
    if len(in_file) > 1 and wanted.agreement not in in_file:
        raise _refuse(
            path, f"the file holds {', '.join(sorted(in_file))}; name one, or leave out --agreement"
        )
    chosen = wanted.agreement if wanted.agreement in in_file else min(in_file)
    notes = tuple(f"{path}: left out the agreement {other}" for other in sorted(in_file - {chosen}))
    return SignatureFile("Pullwright", _renamed(archive, chosen, wanted.agreement), notes)


def _json_mistake(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if found in ("#", "/"):
        return "remove the comment"
    if found in ("]", "}") and error.doc[: error.pos].rstrip().endswith(","):
        return "remove the comma after the last item"
    return pasted.odd_space(found) or error.msg


def _from_json(path: Path, text: str, wanted: ImportOptions) -> SignatureFile:
    try:
        data = json.loads(text)
        msgspec.json.encode(data)  # refuses half a surrogate pair, which no database takes
    except json.JSONDecodeError as error:
        cause = _json_mistake(error)
        raise _refuse(path, f"this is not valid JSON: {cause}", error.lineno, error.colno) from None
    except (ValueError, RecursionError):
        raise _refuse(path, "the JSON is nested too deeply, or holds a broken character or number") from None
    if isinstance(data, dict) and "pullwright_cla" in data:
        return _own_export(path, data, wanted)
    if isinstance(data, list):
        return _from_rows(path, *import_rows.json_list(data), wanted, True)
    signers = data.get("signedContributors") if isinstance(data, dict) else None
    if not isinstance(signers, list):
        raise _refuse(path, "expected a list of signers, `signedContributors`, or a Pullwright export")
    return _from_rows(path, "contributor-assistant", import_rows.contributor_assistant(signers), wanted, True)


def _without_fence(text: str) -> str:
    """Remove a Markdown code fence from around the whole text. Every line keeps its number."""
    opening = re.match(r"(\s*)```+[\w ]*(?=[\r\n])", text)
    if not opening or not text.rstrip().endswith("```"):
        return text
    return opening[1] + text[opening.end() :].rstrip().rstrip("`")


def read_signatures(path: Path, wanted: ImportOptions) -> SignatureFile:
    """Read another tool's export, a list of logins or a Pullwright export. Raises InvalidFile."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _refuse(path, f"cannot read the file: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise _refuse(path, f"the file is over {MAX_BYTES // 2**20} MiB; split it")
    encodings = ["utf_8", "utf_16", "cp1252"]
    decoded = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=10).best()
    if decoded is None or "\0" in (text := str(decoded).lstrip("\ufeff")):
        raise _refuse(path, "this is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    text = _without_fence(text)
    if _STARTS_AS_JSON.match(text):
        return _from_json(path, text, wanted)
    try:
        return _from_rows(path, *import_rows.table_or_list(text), wanted, False)
    except csv.Error as error:
        raise _refuse(path, f"this is not valid CSV, perhaps for an open quotation mark: {error}") from None
