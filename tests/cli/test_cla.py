"""`pullwright cla`, offline, with nothing set but the data folder."""

import csv
import io
import json
import os

import pytest
from click.testing import CliRunner

from bot.cli.cla import command
from bot.store.database import Database

HEADER = (
    "User Name,Repository Owner,Repository Name,CLA Title,Gist URL,Gist Version,Signed At,Revoked At,"
    "Signed for Organization,Full name\n"
)
ASSISTANT = HEADER + (
    "first,acme,a,CLA,https://gist.example/1,v1,2023-03-14T10:00:00.000Z,,FALSE,Zoë Signer\n"
    "First,acme,b,CLA,https://gist.example/1,v1,2023-04-02T10:00:00.000Z,,FALSE,Zoë Signer\n"
    "second,acme,a,CLA,https://gist.example/1,v1,2022-01-20T08:30:00.000Z,2024-05-06T00:00:00.000Z,FALSE,=1+1\n"
)
LISTED = [
    ("First", None, "2023-04-02T10:00:00Z", None),
    ("second", None, "2022-01-20T08:30:00Z", "2024-05-06T00:00:00Z"),
]
SIGNERS = json.dumps(
    {
        "signedContributors": [
            {"name": "second", "id": 22, "comment_id": 5, "created_at": "2021-02-03T04:05:06Z"}
        ]
    }
)


class Terminal:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.env = dict.fromkeys(name for name in os.environ if name.startswith("PULLWRIGHT_"))
        self.env["PULLWRIGHT_DATA_DIR"] = str(folder / "data")

    def __call__(self, *args, status=0):
        done = CliRunner().invoke(command, list(map(str, args)), env=self.env, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    def load(self, content, *args, status=0):
        (file := self.folder / "in").write_bytes(content if isinstance(content, bytes) else content.encode())
        return self("import", file, "--agreement", "acme", *args, status=status)

    def listed(self, keys=("login", "id", "signed_at", "revoked_at")):
        return [tuple(map(row.get, keys)) for row in json.loads(self("list", "--json").stdout)]


@pytest.fixture
def cla(tmp_path):
    (tmp_path / "data").mkdir()
    Database.open(f"sqlite:///{tmp_path}/data/pullwright.db").close()
    return Terminal(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        ASSISTANT,
        ASSISTANT.replace("\n", "\r\n").encode("utf-8-sig"),
        ASSISTANT.replace(",", "\t").encode("utf-16"),
        ASSISTANT.encode("cp1252"),
        "sep=;\nSigners, as of May;;\n\n" + ASSISTANT.replace(",", ";").replace("\n", "\n;;;\n"),
        ASSISTANT.replace(HEADER, HEADER.upper().replace(" ", "_").replace("FULL_NAME", "Full name")),
        ASSISTANT.replace("\nFirst", "\n @First "),
    ],
    ids=["plain", "bom", "utf-16", "windows", "semicolons-and-title", "header-case", "at-sign"],
)
def test_cla_assistants_file_reads_the_same_however_it_was_saved(cla, content):
    cla.load(content)
    assert cla.listed() == LISTED
    assert "Zoë Signer" in cla("export").stdout


def test_easycla_rows_may_have_a_comma_in_the_name_a_number_or_no_github_account(cla):
    done = cla.load(
        "GitHub ID,LF_ID,Name,Email,Date Signed\n"
        'first,lf1,Signer, Jr.,first@example.com,"Mar 4,2021"\n'
        '77,,Other,other@example.com,"Dec 31,2020"\n'
        ',lf3,Gerrit user,third@example.com,"Dec 31,2020"\n'
    )
    assert "in:4: left out: this signer has no GitHub account" in done.stderr
    assert cla.listed() == [
        ("first", None, "2021-03-04T00:00:00Z", None),
        (None, 77, "2020-12-31T00:00:00Z", None),
    ]
    assert '"Signer, Jr.",first@example.com' in cla("export").stdout


def test_a_plain_list_keeps_logins_that_look_like_headers_or_numbers(cla):
    cla.load("# signers\n@first\n\nuser\n12345  # digits\nFIRST\nhttps://github.com/last\n")
    assert cla.listed() == [(login, None, None, None) for login in ("first", "user", "12345", "last")]


def test_a_person_in_two_tools_files_is_one_row_and_their_revocation_holds(cla):
    cla.load(ASSISTANT)
    cla.load(SIGNERS)
    assert cla.listed() == [LISTED[0], ("second", 22, *LISTED[1][2:])]


def test_importing_again_adds_nothing_and_undoes_no_revocation_or_erasure(cla):
    cla.load(ASSISTANT)
    cla("revoke", "@first", "--reason", "asked")
    cla("erase", "first")
    before = cla("export", "--json").stdout
    assert json.loads(cla.load(ASSISTANT, "--json").stdout)["already_there"] == 4
    assert cla("export", "--json").stdout == before
    cla.load(ASSISTANT.replace("T10:", "T11:"))
    cla.load("first\n")
    assert all(revoked for *_, revoked in cla.listed())
    assert "Zoë" not in cla("export", "--json").stdout
    assert "no signature in force" in cla("revoke", "first", status=1).stderr


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (
            ASSISTANT.replace("2022-01-20T08:30:00.000Z", "01/02/2022"),
            "in:4:1: the date '01/02/2022' is ambiguous",
        ),
        (ASSISTANT.replace("2024-05-06T00:00:00.000Z", "yes"), "in:4:1: 'yes' is not a date"),
        (ASSISTANT.replace("2024-05-06", "2020-05-06"), "before it was signed"),
        (ASSISTANT.replace("2023-04-02", "2123-04-02"), "in the future"),
        (ASSISTANT.replace("\nsecond", "\n"), "in:4:1: the row has no login"),
        (ASSISTANT + "third,acme\n", "in:5:1: the row has 2 cells"),
        (ASSISTANT.replace("Zoë", '"Zoë', 1), "in:2:1: a quotation mark is left open"),
        ("first\nnot a login\n", "in:2:1: 'not a login' is not a GitHub login"),
        ("name,email\nfirst,a@example.com\n", "a table needs a header"),
        (SIGNERS.replace("22", "-1"), "entry 1 of signedContributors: '-1' is not"),
        ('["first", 7]', "entry 2: expected a login in quotes"),
        ('[{"name": "first"}]', "entry 1: the row has no login"),
        ('["first",]', "remove the comma"),
        ('// signers\n["first"]', "in:1:1: this is not valid JSON: remove the comment"),
        ("[]", "lists nobody"),
        (
            '```json\n["first",\n\xa0"second"]\n```',
            "in:3:1: this is not valid JSON: this line has the character",
        ),
        (SIGNERS[:-3], "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ('{"pullwright_cla": 2}', "not an export that this Pullwright can read"),
        (b"PK\x03\x04\x00\x00\x81", "not text"),
        ("", "lists nobody"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_and_nothing_of_it_is_imported(cla, content, said):
    assert said in cla.load(content, status=2).stderr
    assert cla.listed() == []


def test_the_order_of_day_and_month_comes_from_the_flag_or_from_other_rows(cla):
    cla.load("login,date\nfirst,01/02/2022\n", "--dates", "month-first")
    cla.load("login,date\nsecond,01/02/2022\nthird,25/02/2022\n")
    assert [at[:10] for (at,) in cla.listed(["signed_at"])] == ["2022-01-02", "2022-02-01", "2022-02-25"]


def test_the_version_is_the_flags_or_the_server_files_and_a_mistyped_agreement_is_refused(cla):
    cla.load("unknown\n")
    (cla.folder / "cla.md").write_text("Text")
    (server := cla.folder / "server.yaml").write_text(
        "version: 1\nagreements: {acme: {version: b, text: cla.md}}"
    )
    cla.env["PULLWRIGHT_CONFIG"] = str(server)
    cla.load("current\n")
    cla.load("earlier\n", "--version", "a")
    assert cla.listed(["login", "version"]) == [("unknown", None), ("current", "b"), ("earlier", "a")]
    assert "did you mean `acme`" in cla("import", cla.folder / "in", "--agreement", "acm", status=2).stderr


def test_exports_import_back_and_the_csv_holds_no_formula(cla, tmp_path):
    cla.load(ASSISTANT + "third,,,,,,2023-01-20,,,a;@SUM(1)\n")
    cla.load(SIGNERS)
    whole, table = cla("export", "--format", "json").stdout, cla("export").stdout
    names = [row["field:Full name"] for row in csv.DictReader(io.StringIO(table))]
    assert names == ["Zoë Signer", "Zoë Signer", "", "'=1+1", "a;'@SUM(1)"]
    from_json, from_csv = Terminal(tmp_path / "json"), Terminal(tmp_path / "csv")
    for target in (from_json, cla):
        target.load(whole)
        assert target("export", "--json").stdout == whole
    from_csv.load(table)
    assert from_csv.listed() == cla.listed()


@pytest.mark.parametrize("header", ["ID", "GitHub ID", "Version", "Agreement", "Evidence"])
def test_what_a_signer_typed_in_a_custom_field_is_only_a_personal_detail(cla, header):
    cla.load(ASSISTANT.replace("Full name", header).replace("Zoë Signer", "90417").replace("=1+1", "5"))
    assert cla.listed() == LISTED
    assert cla.listed(["version"]) == [(None,), (None,)]
    cla("erase", "first")
    assert '90417"' not in cla("export", "--json").stdout


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (ASSISTANT.rpartition(",2024-05-06")[0], "in:4:1: the row has 7 cells"),
        (ASSISTANT.replace("\nsecond", "\n#NAME?"), "in:4:1: '#NAME?' is not a GitHub login"),
        ("first\n#NAME?\n", "in:2:1: '#NAME?' is not a GitHub login"),
    ],
    ids=["cut-before-the-revocation", "spoilt-cell", "spoilt-line"],
)
def test_a_row_that_was_cut_short_or_spoilt_by_a_spreadsheet_is_not_passed_over(cla, content, said):
    assert said in cla.load(content, status=2).stderr
    assert cla.listed() == []


def test_a_row_may_start_with_a_pull_requests_number_and_a_comment_is_still_skipped(cla):
    cla.load("pull,login\n# checked, twice\n#12,first\n")
    assert cla.listed(["login"]) == [("first",)]


def test_a_title_of_one_word_is_not_taken_for_a_signer(cla):
    assert "in:1: left out: taken for a title" in cla.load("Contributors\nfirst\nsigners\n").stderr
    assert cla.listed(["login"]) == [("first",), ("signers",)]


def test_a_row_that_counted_for_nobody_gets_no_second_chance_through_the_csv(cla):
    done = cla.load("login,id,signed_at,binding\nfirst,,,no_account\nsecond,,,pending\n")
    assert "in:2: left out: it counted for nobody" in done.stderr
    assert cla.listed(["login"]) == [("second",)]


def test_an_erasure_in_an_export_erases_here_too(cla, tmp_path):
    cla.load(ASSISTANT)
    copy = Terminal(tmp_path / "copy")
    copy.load(cla("export", "--json").stdout)
    cla("erase", "first")
    copy.load(after := cla("export", "--json").stdout)
    assert copy("export", "--json").stdout == after
    assert not any("Zoë".encode() in file.read_bytes() for file in (copy.folder / "data").iterdir())


@pytest.mark.parametrize("text", [b" \n", "Terms".encode("utf-16"), "“Terms”".encode("cp1252")])
def test_an_agreement_that_could_not_be_shown_as_written_is_refused(cla, text):
    (cla.folder / "cla.md").write_bytes(text)
    (server := cla.folder / "server.yaml").write_text(
        "version: 1\nagreements: {acme: {version: b, text: cla.md}}"
    )
    cla.env["PULLWRIGHT_CONFIG"] = str(server)
    assert "as text in UTF-8" in cla.load("first\n", status=2).stderr


def test_cla_assistants_json_gives_the_same_record_as_its_csv(cla):
    keys = ["user_name", "repo_owner", "repo_name", "gist_name", "gist_url", "gist_version", "signed_at",
            "revoked_at", "org_cla", "id"]  # fmt: skip
    cla.load(json.dumps(list(csv.DictReader(ASSISTANT.splitlines()[1:], keys))))
    assert cla.listed() == LISTED
    assert json.loads(cla.load(ASSISTANT, "--json").stdout)["already_there"] == 4


@pytest.mark.parametrize(
    "content",
    [
        '["first", "@second"]',
        '[{"login": "first", "teams": ["a"]}, {"GitHub username": "second"}]',
        '```json\r\n["first", "second"]\r\n```\r\n',
        "```\nfirst\nsecond\n```",
    ],
)
def test_a_list_may_be_json_and_may_be_in_a_code_fence(cla, content):
    cla.load(content)
    assert cla.listed(["login"]) == [("first",), ("second",)]


def test_each_signature_has_its_own_row_with_its_own_details_and_revocation(cla):
    cla.load(
        "login,version,signed_at,revoked_at,Address,Consent\n"
        "first,a,2022-01-01,2022-06-01,Old Street,yes\nfirst,b,2023-01-01,,,\n"
    )
    keys = ("version", "revoked_at", "field:Address", "field:Consent")
    assert [tuple(map(row.get, keys)) for row in csv.DictReader(io.StringIO(cla("export").stdout))] == [
        ("a", "2022-06-01T00:00:00Z", "Old Street", "yes"),
        ("b", "", "", ""),
    ]
