"""What users write: suites, release files and options, loaded and checked."""
