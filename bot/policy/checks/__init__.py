"""Decides when a check may be green, and how checks end on a commit that is no longer a head."""
