"""Measuring scores: one module for each command, and what they share."""
