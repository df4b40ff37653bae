"""Field types that jobs, pools and the operator's resources share."""

import re
from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from bot.config.loader.fields import Glob, Many
from bot.config.loader.path_lists import as_gitignore
from bot.model import accelerators

_NAME = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
_ARCHITECTURES = {"amd64": "amd64", "x64": "amd64", "x86_64": "amd64", "arm64": "arm64", "aarch64": "arm64"}


def operator_name(name: str) -> str:
    """Validate the name of something that the operator defines, such as a pool or a secret."""
    if not _NAME.fullmatch(name):
        raise ValueError(f"`{name[:70]}` is not a name; use up to 63 letters, digits, and - _ . between them")
    return name


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"`{name}` is not a variable's name; use letters, digits and _")
    return name


def _script(text: str) -> str:
    # Linux limits the length of an argument or variable, and allows no NUL in one.
    if "\0" in text or len(text.encode(errors="replace")) > 100_000:
        raise ValueError("the text is over 100 kB or holds a NUL; put it in a file")
    return text


def accelerator_name(name: str) -> str:
    """Normalise an accelerator's name. Only the server can check that a custom one exists."""
    if name.lower().startswith(accelerators.CUSTOM):
        return accelerators.CUSTOM + operator_name(name[len(accelerators.CUSTOM) :]).lower()
    return accelerators.lookup(name).name


def architecture(name: str) -> str:
    """Normalise the name of a CPU's architecture to Kubernetes' own."""
    if name.lower() not in _ARCHITECTURES:
        raise ValueError(f"expected `amd64` or `arm64`, not `{name[:60]}`. {accelerators.ELSEWHERE}")
    return _ARCHITECTURES[name.lower()]


def _inside(glob: str) -> str:
    if ".." in glob.split("/") or glob.startswith(("~/", "$")):
        raise ValueError(f"`{glob}` is not inside the workspace; write a pattern such as `dist/*.whl`")
    return glob.removeprefix(".") if glob.startswith("./") else glob


def _cron(text: str) -> str:
    example = "write five fields in UTC, as in `17 3 * * *` for 03:17 every day"
    try:
        if len(text.split()) != 5:
            raise CronSimError("Wrong number of fields")
        next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"bad schedule ({str(error).lower() or 'it never comes'}); {example}") from None
    return text


Name = Annotated[str, AfterValidator(operator_name)]
Variable = Annotated[str, AfterValidator(_variable)]
Text = Annotated[str, AfterValidator(_script)]
WorkspacePaths = Annotated[Many[Annotated[Glob, AfterValidator(_inside)]], AfterValidator(as_gitignore)]
Cron = Annotated[str, AfterValidator(_cron)]
