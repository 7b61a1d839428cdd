"""What people are sent: how actions are grouped into pages, and how a page is worded."""
