"""The kernel language: parsed to a graph, differentiated, cut into stages and typed."""
