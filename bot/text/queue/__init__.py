"""The wording of the merge queue."""
