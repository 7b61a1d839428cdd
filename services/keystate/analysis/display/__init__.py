"""Puts figures into sentences, tables and charts once, and shows those in a terminal or a page."""
