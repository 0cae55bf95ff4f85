"""Reading graphs from files, and writing results to them."""
