"""The functions and the estimates on Dask arrays. Each is the single-machine call on every block, and a merge."""
