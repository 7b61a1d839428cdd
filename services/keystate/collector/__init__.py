"""Each wire format, turned into events."""
