"""What a run may spend: admission under the caps, rounds, and the meter."""
