"""The merge queue's values: what it decides on, what it stores, and what people are told."""
