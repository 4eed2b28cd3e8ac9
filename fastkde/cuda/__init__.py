"""Drives the GPU kernels. Imported only when a call runs on the GPU."""
