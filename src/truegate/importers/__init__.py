"""Other tools' configurations, turned into suites."""
