"""Users' own catalogues: compiled as they are called, or built into a wheel."""
