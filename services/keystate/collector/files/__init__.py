"""Files of events, as JSON or CSV: reading them, and writing an export."""
