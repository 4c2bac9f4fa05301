"""Serving as a choice of its own, sessions, and applications' rules as they were typed."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("applications", sa.Column("yaml", sa.Text))
    op.create_table(
        "serving",
        sa.Column("policy", sa.Text, primary_key=True),
        sa.Column("revision", sa.Integer),
        sa.Column("previous", sa.Integer),
        sa.Column("cap", sa.Text),
        sa.Column("shadow_cap", sa.Text),
    )
    op.create_table(
        "sessions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("expires_at", sa.Text, nullable=False),
    )
    # Until now the highest published revision was served.
    op.execute(
        "INSERT INTO serving (policy, revision) SELECT policy, max(revision) FROM revisions "
        "WHERE published_at IS NOT NULL GROUP BY policy"
    )
    op.execute(
        "UPDATE revisions SET shadow = false "
        "WHERE (policy, revision) IN (SELECT policy, revision FROM serving)"
    )
