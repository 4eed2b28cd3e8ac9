"""The k-th neighbour distance: its public functions, and one module for each engine."""
