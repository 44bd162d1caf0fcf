"""A scorer after fitting: what it expects of new rows, and the file that it is saved in."""
