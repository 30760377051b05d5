"""What the adapter for PyTorch needs to know of each op, as the text of a Python module."""
