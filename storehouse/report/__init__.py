"""Figures and one offline HTML page of what a store holds."""
