"""Outside formats, in and out."""
