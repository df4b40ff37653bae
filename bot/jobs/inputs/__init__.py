"""What a job is given: its pool, its plan and its source."""
