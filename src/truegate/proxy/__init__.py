"""A loopback server through which the code under test calls its models, to have them metered."""
