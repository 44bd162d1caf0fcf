"""The values that commands return, and gates on them."""
