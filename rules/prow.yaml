# Prow's labels and commands, for a project that is moving from it.
#
# Two things differ on purpose: `/ok-to-test` covers one commit, not every later push, and only the
# holder or someone with write access can lift a hold. Add `land.via: merge` to have the bot do Tide's job.
version: 1

size:
  labels: {"size/XS": 0, "size/S": 10, "size/M": 30, "size/L": 100, "size/XL": 500, "size/XXL": 1000}

labels:
  do-not-merge/work-in-progress:
    when:
      any: [{draft: true}, {title: '(?i)^\W?WIP\b'}]
    color: "e11d21"
    description: A draft, or its title starts with WIP

trust:
  run_label: ok-to-test          # a button, as in Prow; but it is taken off once the commit is granted
  needs_grant_label: needs-ok-to-test

review:
  approvals: 1                   # `/lgtm`, `/approve` or an approving review
  code_owners: true              # CODEOWNERS stands in for Prow's OWNERS files
  request_owners: true
  hold_label: do-not-merge/hold
  conflict_label: needs-rebase

land:
  label: approved
  when:
    not: {labels: ["do-not-merge/*"]}
