"""What the operator can stop: pauses, and each feature's mode."""
