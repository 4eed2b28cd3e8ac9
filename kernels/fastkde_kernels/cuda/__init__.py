"""The GPU kernels. Each is built for one shape of problem, and compiled when first launched."""
