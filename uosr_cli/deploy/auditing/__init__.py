"""Checking a rejector on labelled rows: `uosr audit`."""
