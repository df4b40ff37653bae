"""What every feature uses: workers, leases, caches, logs and metrics."""
