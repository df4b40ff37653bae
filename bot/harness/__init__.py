"""The code that runs inside a job.

It is shipped as a zip, so it uses only relative imports and Python 3.10's standard library. `kit` is the
folder of scripts and settings that the harness writes for the job's own processes.
"""
