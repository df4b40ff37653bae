"""The mirror file, which the operator writes."""
