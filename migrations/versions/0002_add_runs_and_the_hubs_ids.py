"""Add runs and the hub's ids."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "method_details",
        sa.Column("model_id", sa.Integer(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_method_details_job_id")),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_method_details_model_id")),
        sa.PrimaryKeyConstraint("model_id", "subject", name=op.f("pk_method_details")),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(length=32), nullable=False),
        sa.Column("location", sa.Text(), nullable=False),
        sa.Column("source_index", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("source_id", sa.Integer(), nullable=True),
        sa.Column("model_id", sa.Integer(), nullable=True),
        sa.Column("start_id", sa.Integer(), nullable=True),
        sa.Column("end_id", sa.Integer(), nullable=True),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.CheckConstraint(
            "state IN ('converged', 'single point', 'unconverged', 'unfinished', 'failed', 'other')",
            name=op.f("ck_runs_state"),
        ),
        sa.ForeignKeyConstraint(["end_id"], ["structures.id"], name=op.f("fk_runs_end_id")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_runs_job_id")),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name=op.f("fk_runs_model_id")),
        sa.ForeignKeyConstraint(["source_id"], ["sources.id"], name=op.f("fk_runs_source_id")),
        sa.ForeignKeyConstraint(["start_id"], ["structures.id"], name=op.f("fk_runs_start_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_runs")),
        sa.UniqueConstraint("key", name=op.f("uq_runs_key")),
    )
    with op.batch_alter_table("reactions", schema=None) as batch_op:
        batch_op.add_column(sa.Column("hub_id", sa.Integer(), nullable=True))
        batch_op.add_column(sa.Column("hub_facet", sa.Text(), nullable=True))
        batch_op.create_unique_constraint(
            batch_op.f("uq_reactions_publication_id_hub_id"), ["publication_id", "hub_id"]
        )

    with op.batch_alter_table("structures", schema=None) as batch_op:
        batch_op.add_column(sa.Column("fixed_count", sa.Integer(), nullable=True))
        batch_op.add_column(sa.Column("box_length", sa.Integer(), nullable=True))
