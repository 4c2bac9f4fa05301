"""Kept calls, and the paces that workers share."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("rows", sa.Column("call", sa.LargeBinary))
    op.create_table(
        "calls",
        sa.Column(
            "run", sa.Integer, sa.ForeignKey("runs.key", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("payload", sa.LargeBinary, nullable=False),
    )
    owner = sa.ForeignKey("dispatches.id", ondelete="CASCADE")
    op.create_table(
        "paces",
        sa.Column("dispatch", sa.Text, owner, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("next", sa.Double, nullable=False),
    )
    op.drop_column("dispatches", "next_answer")
    op.drop_column("dispatches", "next_judge")
