"""Functions of functions: gradients, graphs and shape inference."""
