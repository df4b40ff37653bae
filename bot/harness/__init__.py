"""What runs inside a job. Imports nothing else of Pullwright's."""
