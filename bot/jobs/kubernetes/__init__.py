"""Runs jobs as Kubernetes Jobs, shaped as GKE needs them for TPUs."""
