"""The weighted kernel sum: its public functions, and one module for each engine."""
