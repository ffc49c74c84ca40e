"""The worker processes that run the cameras, and their link to the main process."""
