"""Every awkward behaviour of the real GitHub that the local one can switch on, all at once."""

HIDDEN_APP = "private-ci"


def switch_on_quirks(github, seed):
    faults = github.faults
    faults.read_lag, faults.mergeable_lag = 0.7, 0.5
    faults.token_lag, faults.token_lag_status = 1.0, (401, 403)[seed % 2]
    # The next token is then a young one.
    faults.expire_tokens()
    faults.max_diff_files, faults.max_page_size = 0, 25
    faults.hidden_apps.add(HIDDEN_APP)
    faults.hides_collaborators = faults.indirect_merges_on_default_only = True
    faults.lose_nodes(0.1, seed)
