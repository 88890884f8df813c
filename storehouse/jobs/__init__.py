"""One runner, and one module per job."""
