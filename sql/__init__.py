"""One DuckDB view per file."""
