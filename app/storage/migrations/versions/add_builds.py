"""Adds what a cluster keeps in the catalogue."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    connection = op.get_bind()
    if "build" not in {column["name"] for column in sa.inspect(connection).get_columns("profiles")}:
        op.add_column("profiles", sa.Column("build", sa.String(16)))
    if connection.dialect.name != "postgresql":
        return
    op.create_table(
        "undecoded_sources",
        sa.Column("profile_id", sa.String(32), sa.ForeignKey("profiles.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("build", sa.String(16), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
    )
    op.create_table("secrets", sa.Column("name", sa.Text, primary_key=True), sa.Column("value", sa.Text))
    op.create_table("queue_migrations", sa.Column("name", sa.Text, primary_key=True))
