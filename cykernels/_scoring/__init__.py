"""Scoring queries against rows. `engine.pyx` is the loop, and the other files are its pieces."""
