"""Model APIs, one module a format: its requests, and its replies, whole or streamed."""
