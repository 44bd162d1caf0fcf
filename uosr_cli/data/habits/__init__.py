"""The shapes in which people publish outputs, each read only where the data backs it."""
