"""Finding the rows in another tool's list of signers, however a spreadsheet has saved it."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

MAX_TITLE_ROWS = 20
_DELIMITERS = ",;\t|"
# Headers, in lower case and with letters only. A file with `GitHub ID` alone is EasyCLA's.
_COLUMNS = {
    "login": ("login", "logins", "username", "usernames", "user", "github", "githublogin", "githubusername",
              "githubuser", "githubhandle", "handle"),
    "id": ("id", "userid", "accountid"),
    "either": ("githubid",),
    "signed": ("signedat", "datesigned", "createdat", "signed", "signedon", "signeddate", "date"),
    "revoked": ("revokedat", "daterevoked", "revoked", "revokedon", "revokeddate", "revocationdate"),
    "version": ("version",),
    "agreement": ("agreement",),
    "evidence": ("repositoryowner", "repositoryname", "clatitle", "gisturl", "gistversion", "evidence",
                 "signedfororganization", "sha", "commentid", "repoid", "pullrequestno", "binding",
                 "repoowner", "reponame", "gistname", "orgcla"),
}  # fmt: skip
_MEANINGS = {header: meaning for meaning, headers in _COLUMNS.items() for header in headers}
_ASSISTANT_KEYS = ("user_name", "repo_owner", "repo_name", "gist_name", "gist_url", "gist_version",
                   "signed_at", "revoked_at", "org_cla")  # fmt: skip
_NOTHING = {"", "-", "null", "none", "undefined", "n/a", "na"}
# What a spreadsheet leaves of a cell that it took for a formula, such as `@login`.
_FORMULA_ERROR = re.compile(r"#(NAME\?|REF!|VALUE!|ERROR!|N/A)")
_ONE_WORD_TITLE = re.compile(
    r"(cla-?)?(signers|signatories|signatures|contributors|users|names?|accounts|handles):?", re.IGNORECASE
)
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f")) | {0xA0: " ", 0x202F: " "}


@dataclass
class Row:
    """One signer as the file has them. In a JSON list, `line` is the entry's number."""

    line: int
    login: str = ""
    id: str = ""
    signed: str = ""
    revoked: str = ""
    version: str = ""
    agreement: str = ""
    evidence: list[str] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)
    broken: str = ""
    skipped: str = ""


def _letters(header: str) -> str:
    return re.sub("[^a-z]", "", header.lower())


def _row(line: int, columns: list[tuple[str, str | None]], cells: list[str]) -> Row:
    row = Row(line)
    for (header, meaning), cell in zip(columns, cells, strict=False):
        if not cell:
            continue
        # Spreadsheets, and our own export, mark text with an apostrophe.
        if cell[0] == "'" and (meaning or cell[1:2] in "=+-@"):
            cell = cell[1:]
        if meaning is None:
            row.details[header.removeprefix("field:")] = cell
        elif meaning == "evidence":
            if header == "binding" and cell in ("no_account", "newer_account"):
                row.skipped = "it counted for nobody where it was exported"
            row.evidence.append(f"{header}: {cell}")
        elif meaning == "either":
            setattr(row, "id" if re.fullmatch(r"[\d,]+(\.0+)?", cell) else "login", cell)
        elif meaning == "login" or cell.lower() not in _NOTHING:
            setattr(row, meaning, cell)
    return row


def _cell(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
    return "" if value is None else text.replace("\0", "").translate(_INVISIBLE).strip()


def json_list(signers: list[Any]) -> tuple[str, Iterator[Row]]:
    """Tell what kind of JSON list this is, and read it. An item is a login, or an object of columns."""
    rows = (_json_row(number, signer) for number, signer in enumerate(signers, 1))
    if not signers or not isinstance(signers[0], dict):
        return "a list of logins", rows
    return "cla-assistant" if "gist_url" in signers[0] else "a table", rows


def _json_row(number: int, signer: Any) -> Row:
    if isinstance(signer, str):
        return Row(number, _cell(signer))
    if not isinstance(signer, dict):
        return Row(number, broken="expected a login in quotes, or an object with `login` or `user_name`")
    # Whatever else is in cla-assistant's export was typed by the signer, and may be called `id` or `version`.
    known = _ASSISTANT_KEYS if "gist_url" in signer and "user_name" in signer else signer
    columns: list[tuple[str, str | None]] = []
    for key in signer:
        _add_column(columns, key, _MEANINGS.get(_letters(key)) if key in known else None)
    return _row(number, columns, list(map(_cell, signer.values())))


def _add_column(columns: list[tuple[str, str | None]], header: str, meaning: str | None) -> None:
    """Add a column. If an earlier one has the same meaning, this one is only a personal detail."""
    taken = meaning not in ("evidence", None) and meaning in (earlier for _, earlier in columns)
    columns.append((header, None if taken else meaning))


def contributor_assistant(signers: list[Any]) -> Iterator[Row]:
    meanings = _MEANINGS | {"name": "login", "body": "evidence"}
    for number, signer in enumerate(signers, 1):
        if not isinstance(signer, dict) or any(isinstance(value, dict | list) for value in signer.values()):
            yield Row(number, broken="expected an object with `name`, `id` and `created_at`")
            continue
        cells = list(map(_cell, signer.values()))
        yield _row(number, [(key, meanings.get(_letters(key))) for key in signer], cells)


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that are not empty, each with the line on which it starts."""
    source = io.StringIO(text, newline=None)
    reader, start = csv.reader(source, delimiter=delimiter, skipinitialspace=True), 1
    for raw in reader:
        cells = list(map(str.strip, raw))
        if any(cells):
            yield start, cells
        start = reader.line_num + 1


def _find_header(text: str) -> tuple[str, int, list[str]] | None:
    """Find the likeliest header row. Returns its delimiter, its line and its cells."""
    found = []
    for delimiter in _DELIMITERS:
        for position, (line, cells) in enumerate(islice(_lines(text[:50_000], delimiter), MAX_TITLE_ROWS)):
            meanings = [_MEANINGS.get(_letters(cell)) for cell in cells]
            if {"login", "either"}.intersection(meanings):
                known = len(meanings) - meanings.count(None)
                # In a plain list, `github` or `user2` is somebody's login.
                alone = sum(map(bool, cells)) == 1
                if not alone or (not re.search(r"[\d@-]", "".join(cells)) and _all_titles(text, position)):
                    found.append((-known, line, delimiter, cells))
    if not found:
        return None
    _, line, delimiter, cells = min(found, key=lambda one: one[:2])
    return delimiter, line, cells


def _all_titles(text: str, count: int) -> bool:
    return all(" " in "".join(cells) for _, cells in islice(_lines(text[:50_000], ","), count))


def _contains_a_row(cell: str, delimiter: str, width: int) -> bool:
    return "\n" in cell and cell.count(delimiter) >= width - 1 > 0


def _is_comment(cells: list[str]) -> bool:
    return not (_FORMULA_ERROR.fullmatch(cells[0]) or (cells[0][1:].isdigit() and any(cells[1:])))


def _table(text: str, delimiter: str, header_line: int, header: list[str]) -> Iterator[Row]:
    names = [_letters(name) for name in header]
    columns: list[tuple[str, str | None]] = []
    # After this column cla-assistant puts what signers typed, under whatever headers the project chose.
    fixed = names.index("signedfororganization") + 1 if "signedfororganization" in names else 0
    if not {"username", "signedat", "revokedat"} <= set(names[:fixed]):
        fixed = 0
    for position, name in enumerate(header):
        custom = name.startswith("field:") or 0 < fixed <= position
        meaning = None if custom else _MEANINGS.get(names[position])
        _add_column(columns, name or f"column {position + 1}", meaning)
    width = max(position for position, name in enumerate(header, 1) if name)
    needed = max(at for at, (_, meaning) in enumerate(columns, 1) if meaning in ("login", "either", "signed"))
    # A row that stops short may have lost its revocation.
    needed = max(needed, fixed)
    for line, cells in _lines(text, delimiter):
        if line <= header_line or cells == header or (cells[0][:1] == "#" and _is_comment(cells)):
            continue
        extra = max(at for at, cell in enumerate(cells[width:], 1) if cell) if any(cells[width:]) else 0
        if extra > 0 and "lfid" in names and "name" in names:
            # EasyCLA does not quote a name, so a comma in one splits it.
            at = names.index("name")
            cells[at : at + extra + 1], extra = [", ".join(cells[at : at + extra + 1])], 0
        row = _row(line, columns, cells)
        if extra > 0 or len(cells) < needed:
            row.broken = f"the row has {len(cells)} cells, and the header has {width}"
        elif "\n" in "".join(cells) and any(_contains_a_row(cell, delimiter, needed) for cell in cells):
            row.broken = "a quotation mark is left open, so a cell runs on into the next rows"
        elif "lfid" in names and not (row.login or row.id) and cells[names.index("lfid")]:
            row.skipped = "this signer has no GitHub account"
        yield row


def _plain_list(text: str) -> Iterator[Row]:
    first = True
    for number, line in enumerate(text.splitlines(), 1):
        kept = line if _FORMULA_ERROR.match(line) else re.sub(r"(^|\s)#.*|^[-*] ", "", line)
        if login := kept.strip(_DELIMITERS + " \"'"):
            is_title = (" " in login and not re.search(r"[,;\t@]", login)) or _ONE_WORD_TITLE.fullmatch(login)
            yield Row(number, login, skipped="taken for a title" if first and is_title else "")
            first = False


def table_or_list(text: str) -> tuple[str, Iterator[Row]]:
    """Tell what kind of file this is, and read its rows. Raises csv.Error."""
    text = text if text.isascii() else text.translate(_INVISIBLE)
    if (found := _find_header(text)) is None:
        return "a list of logins", _plain_list(text)
    names = set(map(_letters, found[2]))
    kind = "EasyCLA" if "lfid" in names else "cla-assistant" if "gisturl" in names else "a table"
    return kind, _table(text, *found)
