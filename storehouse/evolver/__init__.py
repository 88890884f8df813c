"""The search for a cluster's low-energy structures. It knows nothing of the store."""
