# The shape of MaxText's TPU pipelines. The scripts under ci/ stand for the project's own.
# server.yaml has the pools, images, networks and secrets that this names.
version: 1

jobs:
  # A change to the docs alone skips every job below. If the script fails, or on any other trigger, they run.
  changes:
    checkout: {history: false}
    run: |
      if [ "$PULLWRIGHT_TRIGGER" = pull_request ] && ci/only-docs; then exit; fi
      echo code=true >> "$PULLWRIGHT_OUTPUT"

  wheel:
    needs: [changes]
    if: needs.changes.outputs.code == 'true'
    image: build
    network: packages
    run: ci/build maxtext
    artifacts: ["dist/*.whl"]

  # Presubmit, and every four hours with the slow tests, which ci/test adds by $PULLWRIGHT_TRIGGER.
  cpu:
    <<: &tests
      triggers: [pull_request]
      schedule: "41 */4 * * *"
      needs: [wheel]
      network: packages
      setup: ci/install "$KOKORO_GFILE_DIR"/wheel/dist/*.whl
      timeouts: {schedule: 2h}
    shards: 2
    test_files: "tests/**/*_test.py"
    run: ci/test @"$PULLWRIGHT_TEST_FILES" -m cpu_only

  tpu:
    <<: *tests
    matrix: {suite: [unit, integration]}
    accelerator: v6e-4
    run: ci/test tests/${{ matrix.suite }}
    retries: 1
    fail_fast: true

  gpu:
    <<: *tests
    accelerator: a100-4
    run: ci/test -m gpu_only

  pathways:
    <<: *tests
    triggers: [queue]
    accelerator: v6e-4
    services:
      manager:
        image: pathways
        args: [--node_type=resource_manager, --server_port=29001]
        ports: [29001]
      worker:
        image: pathways
        args: ["--resource_manager_address=localhost:29001", --server_port=29005]
        ports: [29005]
        accelerator: true
      proxy:
        image: pathways-proxy
        args: ["--resource_manager_address=localhost:29001", --server_port=29000]
        ports: [29000]
    env: {JAX_PLATFORMS: proxy, JAX_BACKEND_TARGET: "grpc://localhost:29000"}
    run: ci/test tests/unit

  report:
    schedule: "41 */4 * * *"
    needs: [cpu, tpu, gpu, pathways]
    if: failure()
    checkout: {history: false}
    network: internet
    secrets: [chat]
    run: ci/notify "$PULLWRIGHT_FAILED_NEEDS"

  # Release: a tag publishes, and a start by hand is a dry run unless it says otherwise.
  publish:
    triggers: [tag, manual]
    tags: ["maxtext-v*"]
    inputs:
      mode: {type: choice, options: [dry-run, publish]}
    needs: [wheel, tpu]
    network: internet
    secrets: [pypi]
    run: |
      if [ "$PULLWRIGHT_TRIGGER" = tag ] || [ "$INPUT_MODE" = publish ]; then
        ci/publish "$PULLWRIGHT_TAG" "$KOKORO_GFILE_DIR"/wheel/dist/*.whl
      fi

review: {approvals: 1}
land: {via: squash, check: all-gates}   # Require that check in the branch's rules.
stale: {after: 30d, close_after: 7d}
