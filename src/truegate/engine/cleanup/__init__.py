"""Cleaning up: choosing the runs to delete, and deleting them."""
