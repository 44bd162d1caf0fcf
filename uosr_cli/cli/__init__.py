"""The commands. Only this layer prints or exits, and it imports heavy modules late."""
