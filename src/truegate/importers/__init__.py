"""Cases from traces and runs, and suites from other tools' configurations."""
