"""Chat transcripts → events."""
