"""The one parser: plain data from any format → a checked event."""
