"""The `quarantine` section of a rule file: tests that still run, but fail no check until a date."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from bot.config.loader.document import Steps
from bot.config.loader.fields import Many, Trimmed
from bot.config.loader.validation import Section, did_you_mean
from bot.config.rules.job_checks import checks_by_name
from bot.config.rules.jobs import JobRule

# A longer name is cut short when a report is read, so it could stand for several tests.
_LONGEST_NAME = 299


def _day(value: Any) -> date:
    text = str(value).strip()
    if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        with suppress(ValueError):
            return date.fromisoformat(text)
    raise ValueError(f"`{text[:60]}` is not a date; write year-month-day, as in 2027-03-31")


def _test_name(name: str) -> str:
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise ValueError(f"a test's name has 1 to {_LONGEST_NAME} printable characters")
    if node_id := re.fullmatch(r"([^\[]+?)\.py::([^\[]+)(.*)", name):
        path, test, parameters = node_id.groups()
        reported = f"{path.replace('/', '.')}.{test.replace('::', '.')}{parameters}"
        raise ValueError(f"name the test as its failed check does, probably `{reported}`")
    if "*" in name.partition("[")[0]:
        raise ValueError("no wildcard is read here; name each test in full, as its failed check does")
    return name


QuarantinedTest = Annotated[Trimmed, AfterValidator(_test_name)]


class QuarantineRule(Section):
    until: Annotated[date, BeforeValidator(_day)]
    """The last day of the quarantine, in UTC, such as 2027-03-31."""
    jobs: Many[Trimmed] = ()
    """The jobs or matrix entries in which it holds. By default, all."""
    reason: str = Field("", max_length=300)
    """Why, for the dashboard."""

    @property
    def ends_at(self) -> datetime:
        # People write 9999-12-31 for "never", and that day has no next.
        last_day = min(self.until, date.max - timedelta(days=1))
        return datetime.combine(last_day + timedelta(days=1), time(), UTC)

    def has_lapsed(self, now: datetime) -> bool:
        return now.astimezone(UTC).date() > self.until


def cross_check(
    quarantine: Mapping[str, QuarantineRule], jobs: Mapping[str, JobRule]
) -> Iterator[tuple[Steps, str]]:
    known = checks_by_name(jobs) if quarantine else {}
    for test, rule in quarantine.items():
        for job in rule.jobs:
            if job not in known:
                yield ("quarantine", test, "jobs"), f"there is no job `{job}`; {did_you_mean(job, known)}"
