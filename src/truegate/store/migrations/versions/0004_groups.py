"""Groups of runs, and the epoch that fences a run's writer."""

import json
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("runs", sa.Column("epoch", sa.Integer, nullable=False, server_default="0"))
    groups = op.create_table(
        "groups",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
    )
    query = "SELECT id, plan FROM runs WHERE codec = 'plain' AND status != 'planned' ORDER BY key"
    matrices: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for run_id, plan in op.get_bind().execute(sa.text(query)):
        if b'"matrix":{"id"' in (encoded := bytes(plan)) and (
            cell := json.loads(encoded)["matrix"]
        ):
            matrices[f"matrix:{cell['id']}"][run_id] = run_id
    for name, members in matrices.items():
        state = json.dumps({"id": name, "kind": "matrix", "members": members})
        op.execute(groups.insert().values(id=name, state=state))
