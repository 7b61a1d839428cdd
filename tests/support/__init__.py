"""What several test modules share: real servers, processes and made-up runs."""
