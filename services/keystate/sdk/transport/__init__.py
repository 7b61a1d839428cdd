"""How events reach keystate, and how its answers come back."""
