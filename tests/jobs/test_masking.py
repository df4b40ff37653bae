import base64

from hypothesis import given
from hypothesis import strategies as st

from bot.jobs.masking import Masker


@given(st.lists(st.text("abc\n", min_size=1, max_size=8), max_size=3), st.lists(st.text("abc\n", max_size=9)))
def test_however_a_log_is_cut_into_chunks_it_is_masked_as_if_whole(secrets, chunks):
    masker, held, written = Masker(secrets), b"", b""
    for chunk in chunks:
        held += chunk.encode()
        cut = masker.safe_length(held, len(held))
        written, held = written + masker.mask(held[:cut]), held[cut:]
    written += masker.mask(held)
    assert written == masker.mask("".join(chunks).encode())
    assert not any(secret.strip().encode() in written for secret in secrets if secret.strip())


def test_overlapping_secrets_leave_no_remnant():
    assert Masker(["alpha-beta", "beta-gamma"]).mask(b"<alpha-beta-gamma>") == b"<***>"


def test_a_key_is_masked_line_by_line_and_in_common_encodings():
    assert (
        Masker(['{\n  "key": "abcdef"\n}']).mask(b'E {\r\nE "key": "abcdef"\r\nE }') == b"E {\r\nE ***\r\nE }"
    )
    masker = Masker(["p@ss word"])
    assert masker.mask(b"p%40ss%20word " + base64.b64encode(b"p@ss word")) == b"*** ***"


def test_what_is_held_back_is_bounded():
    endless = b"a" * 300_000
    assert Masker(["aaaaaaaa"]).safe_length(endless, len(endless)) == len(endless)
