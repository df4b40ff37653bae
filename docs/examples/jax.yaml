# The shape of JAX's TPU pipelines. The scripts under ci/ stand for the project's own.
# server.yaml has the pools, images, networks and secrets that this names.
version: 1
extends: jax

jobs:
  # Every other job installs these, from $KOKORO_GFILE_DIR.
  wheels:
    matrix: {package: [jax, jaxlib]}
    image: build
    network: packages
    caches: [bazel]
    checkout: {tags: true}
    run: ci/build ${{ matrix.package }}
    artifacts: ["dist/*.whl"]
    fail_fast: true
    timeout: 1h

  # Presubmit, in two steps: a rehearsal on CPUs at each push, and chips in the merge queue.
  tpu:
    triggers: [queue, landed, manual]
    branches: [main, "release/*"]
    rehearse: true
    inputs:
      filter: {description: "Only tests that match this, as for pytest -k"}
    accelerator: v5e-8
    needs: [wheels]
    network: packages
    setup: ci/install "$KOKORO_GFILE_DIR"/wheels*/dist/*.whl
    shards: 2
    test_files: "tests/**/*_test.py"
    run: ci/test @"$PULLWRIGHT_TEST_FILES" -k "$INPUT_FILTER"
    retries: 1
    fail_fast: true
    timeout: 30m
    timeouts: {landed: 1h}

  # Nightly, and by hand: each generation against the newest libtpu and the oldest that is supported.
  nightly:
    schedule: "23 4 * * *"
    matrix:
      tpu:
        - {name: v5e, slice: v5e-8, workers: 8}
        - {name: v6e, slice: v6e-4, workers: 4}
      libtpu: [newest, oldest]
      exclude: [{tpu: {name: v6e}, libtpu: oldest}]
    accelerator: ${{ matrix.tpu.slice }}
    needs: [wheels]
    network: packages
    env: {LIBTPU: "${{ matrix.libtpu }}"}
    setup: ci/install "$KOKORO_GFILE_DIR"/wheels*/dist/*.whl
    run: |
      ci/test -n ${{ matrix.tpu.workers }} -m "not multiaccelerator"
      ci/test -m multiaccelerator
    timeout: 3h

  nightly-report:
    schedule: "23 4 * * *"
    needs: [nightly]
    if: failure()
    checkout: {history: false}
    network: internet
    secrets: [chat]
    run: ci/notify "$PULLWRIGHT_FAILED_NEEDS"

  # Release. A tag brings along the jobs that this needs, so the wheels that are uploaded are those tested.
  publish:
    triggers: [tag]
    tags: ["jax-v*"]
    branches: ["release/*"]   # To get the token, these need a ruleset that says who may create and push them.
    needs: [wheels, tpu]
    network: internet
    secrets: [pypi]
    run: ci/publish "$PULLWRIGHT_TAG" "$KOKORO_GFILE_DIR"/wheels*/dist/*.whl

land:
  via: squash   # or `mirror`, with an internal source of truth
  check: all-gates   # Require it in the branch's rules.
  checks: [{name: "Lint*", app: github-actions}]
