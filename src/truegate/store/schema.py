"""The tables as they stand. Every change here needs a new file in migrations/versions."""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

REVISION = "0006"

metadata = MetaData()

# Every LargeBinary column but a call's key is a payload: it can quote a case, and passes through
# the run's codec.
runs = Table(
    "runs",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("created_at", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("codec", Text, nullable=False),
    Column("dataset_id", Text),
    Column("cap_context", Text),
    Column("launch", LargeBinary, nullable=False),
    Column("plan", LargeBinary, nullable=False),
    Column("head", LargeBinary),
    Column("digest", Text),
    # Raised by each process that takes the run up. A write under an earlier one is refused.
    Column("epoch", Integer, nullable=False, server_default="0"),
)

# `state` is a StoredGroup as JSON. It quotes no case.
groups = Table(
    "groups",
    metadata,
    Column("id", Text, primary_key=True),
    Column("state", Text, nullable=False),
)

trials = Table(
    "trials",
    metadata,
    Column("run", Integer, ForeignKey("runs.key", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("payload", LargeBinary, nullable=False),
)

# A row is written when its answer arrives, and is `final` once it has all its scores.
rows = Table(
    "rows",
    metadata,
    Column("run", Integer, ForeignKey("runs.key", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("final", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    # The key of the model call whose reply is the row's whole answer.
    Column("call", LargeBinary),
)

# Every other finished call: a turn, a vote. `payload` is its Outcome.
calls = Table(
    "calls",
    metadata,
    Column("run", Integer, ForeignKey("runs.key", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("key", LargeBinary, primary_key=True),
    Column("payload", LargeBinary, nullable=False),
)

# The ledger. `state` is an Account as JSON.
accounts = Table(
    "accounts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("state", Text, nullable=False),
)

# The lab's tables follow. A dataset's row outlives its cases, so that no version is used twice.
datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("created_at", Text, nullable=False),
    Column("expires_at", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("expected", Text, nullable=False),
    UniqueConstraint("name", "version", name="datasets_version"),
)

dataset_keys = Table(
    "dataset_keys",
    metadata,
    Column("dataset", Text, ForeignKey("datasets.id"), primary_key=True),
    Column("wrapped", LargeBinary, nullable=False),
)

dataset_cases = Table(
    "dataset_cases",
    metadata,
    Column("dataset", Text, ForeignKey("datasets.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("payload", LargeBinary, nullable=False),
)

revisions = Table(
    "revisions",
    metadata,
    Column("policy", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("created_at", Text, nullable=False),
    Column("published_at", Text),
    Column("shadow", Boolean, nullable=False),
    Column("hash", Text, nullable=False),
    Column("yaml", Text, nullable=False),
)

applications = Table(
    "applications",
    metadata,
    Column("id", Text, primary_key=True),
    Column("updated_at", Text, nullable=False),
    Column("rules", Text, nullable=False),
    # The rules as they were typed, with their comments.
    Column("yaml", Text),
)

# The revision that the gateway decides by, and the one before it. Each cap is a DailyCap as JSON.
serving = Table(
    "serving",
    metadata,
    Column("policy", Text, primary_key=True),
    Column("revision", Integer),
    Column("previous", Integer),
    Column("cap", Text),
    Column("shadow_cap", Text),
)

# A browser that is signed in. `id` is a keyed hash of its cookie.
sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", Text, nullable=False),
)

# Here and in `decisions`, `state` is JSON that quotes no case and no input.
evaluations = Table(
    "evaluations",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("state", Text, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("created_at", Text, nullable=False, index=True),
    Column("policy", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("state", Text, nullable=False),
)

# What a reviewer made of a row's answer.
labels = Table(
    "labels",
    metadata,
    Column("run", Integer, ForeignKey("runs.key", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("passed", Boolean, nullable=False),
)

# An attempt that workers carry out. It is here for as long as they may write to its run.
dispatches = Table(
    "dispatches",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run", Integer, ForeignKey("runs.key", ondelete="CASCADE"), nullable=False),
    Column("version", Text, nullable=False),
    Column("brief", LargeBinary, nullable=False),
    Column("flag", LargeBinary),
    Column("origins", Text),
)

# When any worker may next start a call that is paced under this name.
paces = Table(
    "paces",
    metadata,
    Column("dispatch", Text, ForeignKey("dispatches.id", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("next", Double, nullable=False),
)

shards = Table(
    "shards",
    metadata,
    Column("dispatch", Text, ForeignKey("dispatches.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("done", Boolean, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("epoch", Integer, nullable=False),
    Column("commits", Integer, nullable=False),
    Column("owner", Text),
    Column("statuses", Text, nullable=False),
)

refusals = Table(
    "refusals",
    metadata,
    Column("dispatch", Text, ForeignKey("dispatches.id", ondelete="CASCADE"), primary_key=True),
    Column("worker", Text, primary_key=True),
    Column("message", Text, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("version", Text, nullable=False),
    Column("expires", Double, nullable=False),
)

version = Table("alembic_version", MetaData(), Column("version_num", Text, primary_key=True))
