"""A run's life: queued, admitted, executed and finished."""
