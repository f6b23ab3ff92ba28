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
