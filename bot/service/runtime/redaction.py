"""Hides secrets in text: those that the server was given, and anything that looks like one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import lru_cache
from urllib.parse import unquote

from pydantic import BaseModel

from bot.config.server.resources import SecretSource
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.jobs.masking import Masker

_MASK = "***"
# A shorter secret would match inside ordinary words, and the masked words would give it away.
_SHORTEST = 6
_SECRET_WORD = "secret|token|password|passwd|access_key|api_key|private_key"
_SECRET_NAME = re.compile(rf"({_SECRET_WORD}|authorization|cookie)$", re.IGNORECASE)
_IN_URL = re.compile(r"://[^/:@\s]*:([^\s]*)@|[?&]\w*(?:password|secret|token|key|sig\w*)=([^&\s]+)", re.I)
# Each hides all but its first group. Every one runs in linear time, since users' text reaches the log.
_SHAPES = [
    re.compile(shape, re.IGNORECASE | re.DOTALL)
    for shape in (
        r"()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)",
        r"()(?-i:gh[opsur]_|github_pat_)[\w.-]{16,}",
        r"()(?<![\w-])(?-i:eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*",
        r"(://)[^/\s]{1,2000}(?=@)",
        r"((?:authorization|cookie)\\?['\"]?[:=] ?\\?['\"]?)[^\r\n'\"\\]+",
        rf"((?:{_SECRET_WORD})\\?['\"]: ?\\?['\"])[^'\"\\]+",
        r"(\b(?:bearer|basic) )[\w.+/=~-]{16,}",
        rf"((?:{_SECRET_WORD}|[?&](?:code|state|key|sig|[\w-]{{0,12}}(?:signature|credential)))=)[^&\s'\"]+",
        r"(/app-manifests/)[^/\s]+",
    )
]


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _sources(value: object) -> Iterator[SecretSource]:
    if isinstance(value, SecretSource):
        yield value
    elif isinstance(value, BaseModel | Mapping | tuple | list):
        named = vars(value) if isinstance(value, BaseModel) else value
        for part in named.values() if isinstance(named, Mapping) else named:
            yield from _sources(part)


def secrets_of(settings: Settings, config: ServerConfig, environ: Mapping[str, str]) -> set[str]:
    """Collect the secrets in the settings, the server file, and variables named like secrets."""
    found = {value for name, value in environ.items() if is_secret_name(name)}
    for field in fields(settings):
        if not field.repr and isinstance(value := getattr(settings, field.name), str):
            parts = [part for match in _IN_URL.finditer(value) for part in match.groups() if part]
            found |= {*parts, *map(unquote, parts)} if field.name.endswith("_url") else {value}
    for source in _sources(config):
        with suppress(OSError, ValueError):
            found.add(source.read())
    return {secret for secret in found if len(secret) >= _SHORTEST}


class Redactor:
    """Replaces known secrets, and anything that looks like a secret, with asterisks."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._masker = Masker()
        # Most fields of a log line are short, and the same as in many lines before.
        self._short_text = lru_cache(maxsize=512)(self._redact)

    def learn(self, secrets: set[str]) -> None:
        if not secrets <= self._secrets:
            self._secrets |= secrets
            # An error may quote a value as Python writes it, with its line ends and quotes escaped.
            self._masker = Masker(self._secrets | {repr(secret)[1:-1] for secret in self._secrets})
            self._short_text = lru_cache(maxsize=512)(self._redact)

    def text(self, text: str) -> str:
        return self._short_text(text) if len(text) <= 32 else self._redact(text)

    def _redact(self, text: str) -> str:
        text = self._masker.mask_text(_SHAPES[0].sub(_MASK, text))
        for shape in _SHAPES[1:]:
            text = shape.sub(rf"\1{_MASK}", text)
        return text

    def value(self, value: object, name: str = "") -> object:
        """Return a redacted copy that JSON can encode. An object of another type becomes its text."""
        if value is None or isinstance(value, bool):
            return value
        if is_secret_name(name):
            return _MASK
        if isinstance(value, Mapping):
            return {self.text(str(key)): self.value(part, str(key)) for key, part in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [self.value(part) for part in value]
        if isinstance(value, int | float):
            return value
        return self.text(value if isinstance(value, str) else repr(value))
