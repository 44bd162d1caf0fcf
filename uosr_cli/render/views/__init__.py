"""One module for each command's report, holding its `View`."""
