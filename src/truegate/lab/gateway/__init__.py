"""The gateway: what it serves, its decisions, their log and webhook, and its paid calls."""
