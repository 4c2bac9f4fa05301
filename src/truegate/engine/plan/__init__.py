"""From a suite and a source of trials to a plan. Free: it reads, and writes nothing."""
