"""Records which tables are served, apart from which are being built, and how urgent a pending profile is."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    # SQLite commits each statement, so a kill can leave some of this done.
    present = {column["name"] for column in sa.inspect(op.get_bind()).get_columns("profiles")}
    for column in (
        sa.Column("served_build", sa.String(16)),
        sa.Column("priority", sa.Integer, nullable=False, server_default="2"),
    ):
        if column.name not in present:
            op.add_column("profiles", column)
    op.execute("UPDATE profiles SET served_build = coalesce(build, 'first') WHERE status = 'ready'")
