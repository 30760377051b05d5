"""Times the catalogue's ops beside NumPy, PyTorch, torch.compile and a plain copy."""
