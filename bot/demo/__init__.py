"""A local GitHub over real bare repositories, and the demo's story."""
