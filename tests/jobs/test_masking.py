import base64
from urllib.parse import quote, quote_plus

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


def test_a_secret_is_masked_inside_basic_credentials_wrapped_base64_and_queries():
    secret = "".join(f"{number:x}/ " for number in range(40)).strip()
    printed = [base64.b64encode(f"{user}:{secret}".encode()) for user in ("a", "ab", "abc")]
    printed += [base64.encodebytes(secret.encode()), quote(secret).encode(), quote_plus(secret).encode()]
    assert max(len(Masker([secret]).mask(text)) for text in printed) < 20
