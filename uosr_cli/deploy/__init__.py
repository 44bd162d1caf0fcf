"""Rejectors: fitting, saving and running them."""
