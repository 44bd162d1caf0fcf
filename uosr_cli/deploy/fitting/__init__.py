"""Choosing a scorer and its threshold: `uosr fit`."""
