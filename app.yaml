# App Engine's flexible environment, from the Dockerfile. See docs/operating.md; this has never been deployed.
runtime: custom
env: flex

# Put the PULLWRIGHT_* settings under `env_variables` in this file, and keep it out of git.
includes:
  - app.secrets.yaml

# Logs, artifacts and clones are on the instance's own disk.
manual_scaling:
  instances: 1

resources:
  cpu: 1
  memory_gb: 2
  disk_size_gb: 20

liveness_check:
  path: /healthz

readiness_check:
  path: /readyz
