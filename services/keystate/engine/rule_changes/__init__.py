"""What an edit of the rules does to the runs that are live."""
