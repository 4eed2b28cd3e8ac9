"""The Gaussian lattice: spread the samples onto evenly spaced nodes, filter along each axis, and read off the result."""
