"""The catalogue. Each module under `families` defines one family of methods."""
