"""The Gaussian lattice: spread the samples onto nodes, filter axis by axis, and read off the sums."""
