"""Kernels with subscripts: from their statements to a schedule of loop nests."""
