"""What runs inside a job. It travels as a zip: relative imports, and Python 3.10's library alone."""
