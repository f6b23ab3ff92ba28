"""Creates the catalogue."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "profiles",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("upload_bytes", sa.BigInteger, nullable=False),
        sa.Column("table_bytes", sa.BigInteger, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("error_kind", sa.String(32)),
        sa.Column("format_version", sa.Integer),
        sa.Column("summary", sa.JSON),
        sa.Column("build", sa.String(16)),
        if_not_exists=True,  # SQLite commits each statement, so a kill can fall between them
    )
    op.create_index("ix_profiles_status", "profiles", ["status"], if_not_exists=True)
    if op.get_bind().dialect.name == "postgresql":
        _create_cluster_tables()


def _create_cluster_tables() -> None:
    op.create_table(
        "undecoded_sources",
        sa.Column("profile_id", sa.String(32), sa.ForeignKey("profiles.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("build", sa.String(16), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
    )
    op.create_table("secrets", sa.Column("name", sa.Text, primary_key=True), sa.Column("value", sa.Text))
    op.create_table("queue_migrations", sa.Column("name", sa.Text, primary_key=True))
