"""Experiments that split the classes of one labelled set of features."""
