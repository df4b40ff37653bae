"""Random texts made of the pieces that a parser cares about, since random characters rarely reach it."""

from hypothesis import strategies as st

ODD = ["\r", "\r\n", "\t", "\x0b", "\x0c", "\x1c", "\x85", "\xa0", "\u2028", "\ufeff", "é", "\u017f", "٣"]


def texts(*pieces, most=14):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)
