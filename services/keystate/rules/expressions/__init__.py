"""The expression language: Python's syntax over JSON values, with null for whatever cannot be computed."""
