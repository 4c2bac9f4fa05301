import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

import truegate
from truegate.core.report import decode_row
from truegate.store import ledger, schema
from truegate.store.database import locate, upgrade
from truegate.store.run import Saved
from truegate.store.store import Store

RECORDED = {"type": "recorded", "field": "input"}


def test_the_migrations_build_the_schema(store_location):
    database = locate(store_location)
    database.create()
    with database.writing() as connection:
        upgrade(connection)
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_a_store_from_a_newer_version_is_left_alone(project, store_location):
    with Store.open(store_location).database.writing() as connection:
        connection.execute(schema.version.update().values(version_num="9999"))
    assert "a newer Truegate" in project.refusal("runs")


def test_processes_can_make_and_share_one_store_at_once(project, store_location):
    project.suite(RECORDED, 300)
    processes = [project.start("run", "suite.yaml") for _ in range(4)]
    assert [process.wait(120) for process in processes] == [0] * 4
    assert [run.head.summary.passed for run in Store.open(store_location).runs()] == [300] * 4


def test_any_text_is_stored_as_it_is(project, store_location):
    text = "\x00\x1b'; DROP TABLE rows; -- %s ? 😀"
    project.suite(
        RECORDED,
        [{"id": text, "category": text, "input": text, "expected": text}],
        name="suite.yaml",
    )
    project.run("--set", "name=%s';--", code=0)
    [row] = truegate.load_report("last").rows
    assert (row.case_id, row.category, row.output) == (text, text, text)


def test_all_text_from_a_case_passes_through_the_codec(project):
    class Reversed:
        name = "reversed"
        seal = unseal = staticmethod(lambda payload: payload[::-1])

    project.suite(RECORDED, [dict.fromkeys(["id", "category", "input", "expected"], "canary")])
    report = truegate.run("suite.yaml")
    [plain] = Store.open(None).runs()
    with plain._database.engine.connect() as connection:
        trials = connection.scalars(sa.select(schema.trials.c.payload)).all()
    store = Store(locate("sealed"), Reversed())
    run = store.add_run("1", "now", b"canary", report.plan, trials)
    assert [work.trial.case.input for work in run.work()] == ["canary"]
    with store.database.writing() as connection:
        run.save(connection, [Saved(0, True, "pass", row) for row in report.rows.encoded()])
    run.finish("complete", report._encoded_head, report.digest)
    assert [decode_row(row).output for row in run.encoded_rows()] == ["canary"]
    assert not any(
        b"canary" in path.read_bytes() for path in (project.folder / "sealed").glob("*.db*")
    )
    assert not list(Store.open("sealed").runs())


def test_a_store_and_a_key_are_ignored_by_git_and_nothing_else_is(project):
    project.suite(RECORDED)
    project.commit()
    project.cli("run", "suite.yaml", code=0)
    assert project.git("status", "--porcelain") == b""
    project.cli("run", "suite.yaml", "--store", ".", code=0)
    project.write("mine.txt", "")
    project.cli("keygen", "keys/release [1].key", code=0)
    seen = project.git("ls-files", "--others", "--exclude-standard").decode().splitlines()
    assert seen == [".gitignore", "keys/.gitignore", "keys/release [1].key.pub", "mine.txt"]


@pytest.mark.parametrize("location", ["suite.yaml", "broken", "mysql://host/db"])
def test_an_unusable_store_is_refused(project, location):
    project.suite(RECORDED)
    project.write("broken/truegate.db", "not a database" * 99)
    assert "store" in project.refusal("run", "suite.yaml", "--store", location)


def test_a_database_password_is_never_shown(project, postgres):
    url = postgres.url.replace("@", ":canary-0000@") + "/missing"
    said = project.refusal("runs", "--store", url)
    assert "cannot use the store" in said and "canary" not in said


CALLS = st.lists(
    st.tuples(
        st.sampled_from("ab"), st.integers(1, 9), st.none() | st.floats(0, 1), st.integers(0, 5)
    )
)


@given(CALLS, st.integers(0, 20), st.integers(0, 60), st.integers(0, 20))
def test_no_order_of_reservations_and_settlements_passes_a_limit(calls, most_calls, most_cost, own):
    shared = ledger.Account(id="round", limits={"calls": most_calls, "cost": most_cost})
    runs = {name: ledger.Account(id=name, limits={"calls": own}) for name in "ab"}
    flying, sent, charged = [], 0, 0
    for run, worst, share, room in [*calls, ("a", 999, None, 0)]:
        while len(flying) > room:
            owner, held, actual = flying.pop(0)
            ledger.settle([runs[owner], shared], owner, held, {"cost": actual - held})
            charged += actual - held
        fits = sent < most_calls and runs[run]["calls"] < own and charged + worst <= most_cost
        denial = ledger.reserve([runs[run], shared], run, {"calls": 1, "cost": worst}, {})
        assert (denial is None) == fits
        assert not (denial and denial.wait) or flying
        if fits:
            flying.append((run, worst, worst if share is None else int(worst * share)))
            sent, charged = sent + 1, charged + worst
        assert shared["calls"] == sum(account["calls"] for account in runs.values()) == sent
        assert shared["cost"] == charged <= most_cost
    assert shared.open == {}
