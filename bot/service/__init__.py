"""The loops that join GitHub, the store, the policy, the runners and the mirror."""
