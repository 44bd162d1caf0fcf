"""The commands, in the groups that the help shows. Each is a thin layer over its function."""
