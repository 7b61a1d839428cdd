"""The runs that a partition holds, and the form in which they are stored."""
