"""The test matrix's cases. Expected values come from NumPy, never from a kernel."""
