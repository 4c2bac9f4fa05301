"""Durable queues. The only package that imports DBOS."""
