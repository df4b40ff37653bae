"""Prometheus metrics. No label names a repository, a person or anything internal."""

from prometheus_client import Counter, Gauge

WEBHOOKS = Counter("pullwright_webhooks", "Webhook requests, by the status answered.", ["status"])
PASSES = Counter("pullwright_passes", "Passes over due work.", ["kind", "outcome"])
WRITES = Counter("pullwright_writes", "Writes to pull requests.", ["kind"])
RUNS = Counter("pullwright_runs", "Ended runs.", ["conclusion"])
BACKLOG = Gauge("pullwright_backlog", "Work that is due now, or whose last pass failed.", ["kind", "state"])
