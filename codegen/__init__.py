"""The generator: from a YAML catalogue to kernels, dispatch tables, an API and tests."""
