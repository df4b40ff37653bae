"""The pure decision: a snapshot and the rules in, a plan out."""
