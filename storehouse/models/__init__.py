"""Functions from arrays to arrays; they know nothing of the database."""
