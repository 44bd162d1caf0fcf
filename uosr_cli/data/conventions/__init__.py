"""The layouts in which people publish outputs. Each is used only if the data supports it."""
