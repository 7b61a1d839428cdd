"""The real servers that are measured, each with the means to feed it."""
