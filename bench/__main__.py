import argparse
import os
import platform
import tempfile
from pathlib import Path

from bench import chat, lab, memory, policy

BENCHMARKS = {
    "chat": chat.run,
    "memory": memory.run,
    "policy": policy.run,
    "lab": lab.run,
    "start-up": chat.start_up,
}

parser = argparse.ArgumentParser(description="Medians of interleaved runs.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(BENCHMARKS)}")
parser.add_argument("--rounds", type=int, default=15, choices=range(2, 100), metavar="N")
arguments = parser.parse_args()

print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores, ", end="")
print(f"medians of {arguments.rounds} rounds")
for name in arguments.names or BENCHMARKS:
    print()
    # Beside the checkout: the system's temporary folder may be in memory, where a sync is free.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        BENCHMARKS[name](Path(folder).absolute(), arguments.rounds)
