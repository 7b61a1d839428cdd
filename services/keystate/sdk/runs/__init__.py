"""A run, as an agent holds it: its reports, actions and effects."""
