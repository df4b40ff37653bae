"""The server file, which the operator writes."""
