"""Distributed runs: their dispatches and shards, the workers, and what each has refused."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "dispatches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("run", sa.Integer, sa.ForeignKey("runs.key", ondelete="CASCADE"), nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("brief", sa.LargeBinary, nullable=False),
        sa.Column("flag", sa.LargeBinary),
        sa.Column("origins", sa.Text),
        sa.Column("next_answer", sa.Double),
        sa.Column("next_judge", sa.Double),
    )
    op.create_table(
        "shards",
        _dispatch(),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("stop", sa.Integer, nullable=False),
        sa.Column("done", sa.Boolean, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("commits", sa.Integer, nullable=False),
        sa.Column("owner", sa.Text),
        sa.Column("statuses", sa.Text, nullable=False),
    )
    op.create_table(
        "refusals",
        _dispatch(),
        sa.Column("worker", sa.Text, primary_key=True),
        sa.Column("message", sa.Text, nullable=False),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )


def _dispatch() -> sa.Column[str]:
    parent = sa.ForeignKey("dispatches.id", ondelete="CASCADE")
    return sa.Column("dispatch", sa.Text, parent, primary_key=True)
