"""The kernel language: parsed to a graph, differentiated, scheduled and typed."""
