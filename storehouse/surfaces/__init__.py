"""Slabs, sites, adsorbates and their placement."""
