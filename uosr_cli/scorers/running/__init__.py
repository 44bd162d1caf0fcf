"""Computing the scores that a command asks for, and caching them."""
