"""One module per family. Every module here is imported to build the catalogue."""
