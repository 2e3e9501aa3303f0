"""The vector layer, in C: what one thread does to one tile."""
