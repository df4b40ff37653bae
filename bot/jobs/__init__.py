"""Executes one job, with no database and no GitHub. Start at `dispatch.Runners`."""
