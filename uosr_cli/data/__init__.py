"""From files or arrays to validated splits of rows."""
