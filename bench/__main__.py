import argparse
import os
import pkgutil
import platform
import tempfile
from pathlib import Path

# Each is imported at its turn: a child's peak memory is never below its parent's at the fork.
BENCHMARKS = {
    "chat": "chat:run",
    "streaming": "chat:streaming",
    "slow": "chat:slow",
    "limits": "limits:run",
    "reuse": "limits:reuse",
    "proxy": "proxy:run",
    "start-up": "chat:start_up",
    "million": "million:run",
    "memory": "memory:run",
    "peers": "peers:run",
    "policy": "policy:run",
    "workers": "workers:run",
    "lab": "lab:run",
    "gateway": "gateway:run",
    "gate": "gate:run",
}

parser = argparse.ArgumentParser(description="Medians of interleaved runs.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(BENCHMARKS)}")
parser.add_argument("--rounds", type=int, default=15, choices=range(2, 100), metavar="N")
arguments = parser.parse_args()

print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores, ", end="")
print(f"medians of {arguments.rounds} rounds")
for name in arguments.names or BENCHMARKS:
    print(flush=True)
    # Beside the checkout: the system's temporary folder may be in memory, where a sync is free.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        pkgutil.resolve_name(f"bench.{BENCHMARKS[name]}")(Path(folder).absolute(), arguments.rounds)
