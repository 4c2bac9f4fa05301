"""Cases from OpenTelemetry traces: an export's records, spans, steps, and one case a trace."""
