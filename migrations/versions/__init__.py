"""Revisions, each named after its number."""
