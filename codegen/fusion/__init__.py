"""Splices the calls of a composition into kernels, wherever that keeps its values."""
