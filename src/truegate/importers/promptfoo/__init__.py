"""From a promptfoo configuration to suites. What cannot be carried over is listed by name."""
