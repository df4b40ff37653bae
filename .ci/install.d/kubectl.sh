# For its kustomize, and to apply the manifests as an operator would.
conda_forge kubectl kubernetes-client=1.34.3
