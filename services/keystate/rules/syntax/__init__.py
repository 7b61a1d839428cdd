"""From the text of a scope file to validated sections."""
