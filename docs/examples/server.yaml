# What the operator provides for jax.yaml and maxtext.yaml.
version: 1
pools:
  cpu: {runner: kubernetes, accelerators: [cpu], image: registry.example/test:1, repos: &ours ["acme/*"]}
  gpu: {runner: kubernetes, accelerators: [a100], chips: 4, image: registry.example/test:1, repos: *ours}
  tpu:
    runner: kubernetes
    accelerators: [v5e, v6e]
    chips: 32
    chips_per_vm: 8
    image: registry.example/test:1
    repos: *ours
images:
  build: {image: registry.example/build:1, repos: *ours}
  pathways: {image: registry.example/pathways-server:1, repos: *ours}
  pathways-proxy: {image: registry.example/pathways-proxy:1, repos: *ours}
networks:
  packages: {env: {PIP_INDEX_URL: "https://packages.example/simple"}, repos: *ours}
  internet: {repos: *ours}
caches:
  bazel: {env: BAZEL_DISK_CACHE, repos: *ours}
secrets:
  chat: {file: secrets/chat, env: CHAT_WEBHOOK, repos: *ours}
  pypi: {file: secrets/pypi, env: TWINE_PASSWORD, repos: *ours}
