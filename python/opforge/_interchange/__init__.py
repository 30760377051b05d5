"""Tensors to and from Python and other libraries."""
