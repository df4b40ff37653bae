# The flow of jax-ml/jax: a maintainer adds `pull ready`, which starts the tests and then the import.
#
# Your own file adds `cla.agreement`, `jobs`, and `land.via: mirror` once the operator has set up the
# mirror. To let a label opt into an extra job, give that job `when: {labels: [NAME]}`.
version: 1

size:
  labels: {}                     # JAX has no size labels

labels:
  skip-squash-check:
    color: "c5def5"
    description: May land as more than one commit

review:
  approvals: 1                   # adding `pull ready` to someone else's pull request approves it too

land:
  label: pull ready
  auto: false                    # an approval alone lands nothing
  one_commit: true
  one_commit_unless: skip-squash-check
