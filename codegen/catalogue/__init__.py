"""Reads a catalogue file into an immutable, checked model."""
