"""Figures of a report. These modules need matplotlib, the `plot` extra."""
