"""Tells the pleasantries after a command from words that could change its meaning.

"/lgtm thanks!" approves, and "/lgtm once the tests pass" must not. So only listed phrases are passed over.
"""

import re

_LONGEST = 200
_CHEER = (
    "[\U0001f44d\U0001f44f\U0001f44c\U0001f64f\U0001f64c\U0001f389\U0001f680\U0001f6a2\U0001f4af\U0001f525"
    "\U0001f600\U0001f603\U0001f604\U0001f60a\U0001f642\U0001f3fb-\U0001f3ff\u2705\u2728\u2764\ufe0f]"
    r"|:(?:\+1|thumbsup|tada|rocket|shipit|ship|heart|clap|pray|sparkles|smile|100|raised_hands):|:-?\)"
)
_CAVEAT = (
    "but|if|once|after|before|when|until|unless|not|no|never|wait|hold|except|though|although|however|"
    "pending|modulo|assuming|provided|only|just|cancel|still|yet|first|later|and|then"
)
_THANKS = (
    r"(?:many )?(?:thanks|thank you|thx|ty|cheers)(?: a lot| so much| very much| again| all)?(?: @[\w-]++)?"
    rf"(?: for(?: (?!(?:{_CAVEAT})\b)\w++){{1,5}})?"
)
_PRAISE = (
    r"(?:very )?(?:nice|great|good|awesome|excellent|perfect)(?: work| job| catch| fix| one| stuff)?"
    r"|looks? (?:good|great)(?: to me)?|lgtm|well done|ship it"
)
_ONLY = re.compile(rf"(?:[ ,.!-]|{_CHEER}|(?:{_THANKS}|{_PRAISE}|please|pls|ptal|again)(?![\w'-]))*+")


def is_courtesy(text: str) -> bool:
    """Tell whether a text is empty, or no more than thanks, praise or a "please"."""
    return len(text) <= _LONGEST and _ONLY.fullmatch(" ".join(text.lower().split())) is not None
