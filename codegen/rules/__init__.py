"""Translates expressions on shapes, attributes and whole tensors to C++."""
