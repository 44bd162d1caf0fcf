"""Bytes to Arrow and back. Nothing here knows what the columns mean."""
