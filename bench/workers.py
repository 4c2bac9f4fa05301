"""One worker and four on PostgreSQL; and how long each commit holds the ledger's row."""

import statistics
import subprocess
import time
from contextlib import ExitStack, contextmanager

import psycopg

from bench import mock
from bench.measure import measure, ratio
from bench.work import TRUEGATE, Work
from tests.cluster import find_initdb, started
from truegate.store.store import Store

CASES, CONCURRENCY = 4000, 25
MOST_ROUNDS = 3


@contextmanager
def workers(count, store):
    with ExitStack() as stack:
        for _ in range(count):
            argv = [*TRUEGATE, "worker", "--store", store]
            worker = stack.enter_context(subprocess.Popen(argv, stderr=subprocess.PIPE, text=True))
            stack.callback(worker.terminate)
            assert any("is listening" in line for line in worker.stderr)
        yield


def run(folder, rounds):
    if not (initdb := find_initdb()):
        print("Workers: left out, since PostgreSQL is not installed.")
        return
    rates = {1: [], 4: []}
    with started(initdb, durable=True) as postgres, mock.serving() as address:
        stores = {count: postgres.new_database() for count in rates}
        work = Work.of(folder, f"{address}/slow/v1", CASES, CONCURRENCY)
        for _ in range(rounds := min(rounds, MOST_ROUNDS)):
            for count, store in stores.items():
                with workers(count, store):
                    measure([*work.argv("truegate", store), "--distributed"])
                rates[count].append(CASES / mock.span(address))
        with psycopg.connect(stores[4]) as connection:
            query = "SELECT n_tup_upd FROM pg_stat_user_tables WHERE relname = 'accounts'"
            [(commits,)] = connection.execute(query).fetchall()
        most = ledger_rate(stores[4])
    one, four = map(statistics.median, rates.values())
    print(f"{CASES:,} cases, 200 ms replies, concurrency {CONCURRENCY} a worker, {rounds} rounds")
    print(
        f"One worker {one:.0f} cases a second, four {four:.0f}: ratio {ratio(rates[4], rates[1])}"
    )
    print(f"Cases a commit of the ledger: {CASES * rounds / commits:.1f}. ", end="")
    print(f"Its row takes {most:,.0f} commits a second.")


def ledger_rate(location, seconds=3):
    """One process changes an account as a worker does, as often as it can."""
    store, commits = Store.open(location), 0
    account, ends = store.accounts("run:")[0].id, time.perf_counter() + seconds
    with store.database.engine.connect() as connection:
        while time.perf_counter() < ends:
            with connection.begin(), store.ledger(connection, account) as found:
                found[account].add({"calls": 1})
            commits += 1
    return commits / seconds
