"""Metrics of scores, given which rows are InC, InW and OoD."""
