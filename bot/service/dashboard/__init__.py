"""The dashboard's queries, and who may see their results."""
