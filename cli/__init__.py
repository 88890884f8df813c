"""Thin commands over `storehouse.Store`."""
