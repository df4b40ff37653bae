# The server file, which kustomization.yaml puts in a ConfigMap: see docs/reference/server.md and docs/operating/runners.md.
# A pool in this cluster has `namespace: pullwright-jobs` and `bot_url: http://pullwright.pullwright.svc:8080`.
version: 1
# With the pause before it, this must end within the pod's terminationGracePeriodSeconds.
drain_for: 20s
