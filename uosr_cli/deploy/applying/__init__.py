"""Running a rejector over files of new rows: `uosr apply`."""
