"""What every framework's adapter decides. It imports no framework: an adapter only translates."""
