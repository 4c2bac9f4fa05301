"""From saved rows to a report, and reading reports back."""
