"""The release gate and its selftest: several suites under one verdict."""
