"""What turns the book and asv's results into one site."""
