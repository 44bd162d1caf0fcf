"""A graph of shared computations, and the passes over rows that evaluate it."""
