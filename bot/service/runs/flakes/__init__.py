"""Each test's history, and how the quarantines stand."""
