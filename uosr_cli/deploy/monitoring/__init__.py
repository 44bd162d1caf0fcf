"""Watching a rejector on unlabelled rows: `uosr monitor`."""
