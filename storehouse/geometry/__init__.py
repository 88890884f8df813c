"""Arrays of atoms and what can be measured on them."""
