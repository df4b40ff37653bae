"""Prometheus metrics of what this process did. No label names a repository, a person or anything internal."""

from prometheus_client import Counter, Histogram

WEBHOOKS = Counter("pullwright_webhooks", "Webhook requests, by the status answered.", ["status"])
CAUGHT_UP = Counter("pullwright_deliveries_caught_up", "Lost deliveries that were fetched from GitHub.")
RECONCILES = Counter("pullwright_passes", "Passes over due work.", ["kind", "outcome"])
LAG = Histogram(
    "pullwright_lag_seconds",
    "From a webhook to the end of the reconcile that dealt with it.",
    ["kind"],
    buckets=(0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600),
)
WRITES = Counter("pullwright_writes", "Writes to pull requests.", ["kind"])
DEFERRED = Counter("pullwright_deferred", "Writes and sweeps that were put off near a rate limit.", ["kind"])
RUNS = Counter("pullwright_runs", "Ended runs.", ["conclusion"])
