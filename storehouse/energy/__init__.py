"""Energy models behind one batched interface, and the relaxer that drives them."""
