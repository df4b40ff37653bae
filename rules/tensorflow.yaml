# The flow of tensorflow/tensorflow: one approval starts the tests and makes a pull request ready to pull.
#
# Your own file adds what only you can name: `cla.agreement`, `jobs`, `trust.teams` for partners whose
# pull requests are tested at once, `assign` rules by words in the title, `board.project`, and
# `land.via: mirror` once the operator has set up the mirror.
version: 1

labels:
  "comp:core":
    when: {paths: ["/core/", "/tensorflow/core/"]}
    keep: true                   # people also sort pull requests into areas by hand
    color: "0052cc"
    description: The core runtime
  "comp:lite":
    when: {paths: ["/lite/", "/tensorflow/lite/"]}
    keep: true
    color: "0052cc"
    description: The runtime for small devices
  "comp:xla":
    when: {paths: ["/compiler/", "/tensorflow/compiler/", "/third_party/xla/"]}
    keep: true
    color: "0052cc"
    description: The XLA compiler
  "stat:awaiting response":      # a maintainer adds this one; it starts the stale clock below
    awaits_author: true          # the author's reply or push takes it off
    color: "f4b400"
    description: Waits for the author's reply

trust:
  # `kokoro:force-run` and `kokoro:run` are buttons: the bot takes them off as the jobs start.
  test_on_approval: true

review:
  approvals: 1
  awaiting_label: awaiting review

land:
  label: ready to pull

stale:
  when: {labels: ["stat:awaiting response"]}
  after: 14d
  close_after: 14d

board:                           # the columns of "PR Queue"
  columns:
    review: Assigned Reviewer
    changes: Reviewer Requested Changes
    approved: Approved by Reviewer
    ready: Approved by Reviewer
    merged: Merged
    closed: Closed/Rejected
