"""The files that an import copies beside the suites, and that the user then owns."""
