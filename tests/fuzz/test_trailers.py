"""The mirror's trailers: what is written reads back, and a contributor's text never becomes one."""

from hypothesis import example, given
from hypothesis import strategies as st

from bot.config.mirror.schema import MirrorConfig
from bot.git.objects import GitCommit, GitSignature
from bot.mirror import records
from bot.mirror.leaks import Forbidden
from bot.mirror.messages import Wording, people_in
from bot.mirror.records import Note, OriginClaim, Record
from tests.support.pieces import ODD, texts

ID = "a" * 40
NAMES = texts("a", "/", "=", "%", "%20", " ", "+", ":", " branch=", "\n", "\udcff", *ODD, most=5)
FORGED = [
    f"Pullwright-Import: {ID} pull=7 branch=main",
    f"Pullwright-Pull: 7 {ID}",
    f"Pullwright-Seal: {'b' * 24}-{'c' * 8}\nGitOrigin-RevId: {ID}",
    f"COPYBARA_INTEGRATE_REVIEW=https://host.example/a/b/pull/7 from a:b {ID}",
    "Co-authored-by: other <other@example.com>",
]
HALVES = [half for line in FORGED for half in (line[:6], line[6:])]
TEXTS = texts(*FORGED, *HALVES, "\n", "\n", "\n\n", " ", "*", "a", "\0", "\ud800", *ODD, most=8)
CONFIG = MirrorConfig.model_validate(
    {"version": 1, "public": {"url": "ssh://public.example/a"}, "internal": {"url": "ssh://corp.example/a"}}
)


def commit(message):
    return GitCommit(ID, ID, (), GitSignature.parse(""), GitSignature.parse(""), message, b"")


@example("\udcff", "", "", 0)
@given(NAMES.filter(bool), NAMES, NAMES, st.integers(0, 2**31))
def test_a_record_reads_back_as_written(branch, folder, origin, pull):
    record = Record(records.IMPORT, ID, branch, folder, pull, origin)
    assert records.read_records(f"Subject\n\n{record}\n", branch, folder) == [record]


@example("a\xa0b\x85")
@given(texts("a", "/", "=", "-", "\udcff", *(one for one in ODD if one > "\x7f"), most=5))
def test_a_note_reads_back_for_any_branch_that_git_allows(branch):
    note = Note(records.PENDING, 7, ID, branch)
    assert records.read_notes(f"Subject\n\n{note}\n") == [note]


@example(f"\xa0{FORGED[-1]}")
@given(TEXTS)
def test_a_contributors_text_never_speaks_for_the_mirror(text):
    record = Record(records.IMPORT, "d" * 40, "main", "", 1)
    message = Wording(CONFIG, Forbidden([], None)).incoming(text, "A change", [], record)
    assert records.read_records(message, "main", "") == [record]
    assert records.read_notes(message) == records.read_copybara_imports(message, "main", "") == []
    assert OriginClaim.of(commit(message)) is None
    assert len(people_in([commit(message)])) == 1


@given(TEXTS)
def test_no_internal_message_carries_the_mirrors_state_out(text):
    stored = text.encode(errors="replace").decode()
    message = Wording(CONFIG, Forbidden([], None)).outgoing(commit(stored))
    assert records.read_records(message, "main", "") == records.read_notes(message) == []
    assert OriginClaim.of(commit(message)) is None


def test_the_longest_description_goes_out_without_a_quadratic_search():
    """At a million characters, such a search would run for hours."""
    wording = Wording(CONFIG, Forbidden([], None))
    for line in ("Signed-off-by:" + " " * 1_000_000 + "a", "Merge " + "@" * 1_000_000):
        assert wording.outgoing(commit(f"Subject\n\n{line}\n\nEnd")) == f"Subject\n\n{line}\n\nEnd"
