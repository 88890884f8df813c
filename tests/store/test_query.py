import pytest

from storehouse import QueryError
from storehouse.store.query import views
from tests.helpers import rows, scalar


@pytest.mark.parametrize("view", sorted(views()))
def test_each_view_gets_the_tables_that_it_reads(original, view):
    # query_table loads every table, so any difference is a table that the plain query missed.
    assert original.query(view) == original.query(f"FROM query_table('{view}')")


def test_views_tables_and_any_letter_case(paired):
    assert scalar(paired, "select count(*) from STRUCTURES where stage = 'relaxed';") == 24
    assert scalar(paired, 'SELECT count(*) FROM raw."structures"') == 48
    assert scalar(paired, "SELECT count(*) FROM slabs") == 4
    assert (
        rows(
            paired,
            "SELECT alloy, facet, adsorbate, site FROM structures WHERE (info ->> 'name') = 'O_Pt_hcp'",
        )
        == [("Pt", "111", "O", "hollow|A_A_A|HCP")] * 2
    )
    assert {(view,) for view in views()} <= set(rows(paired, "SHOW TABLES"))


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM raw.structures",
        "SELECT 1; SELECT 2",
        "COPY structures TO 'out.csv'",
        "FROM read_text('secret.txt')",
        "FROM 'secret.txt'",
        "FROM glob('*')",
        "ATTACH 'other.duckdb'",
        "SET enable_external_access = true",
        "SELECT nothing FROM structures",
        "no_such_view",
        "",
    ],
)
@pytest.mark.parametrize("engine", ["sqlite"])
def test_only_one_select_on_the_store_runs(paired, tmp_path, sql):
    (tmp_path / "secret.txt").write_text("secret")
    before = paired.location.read_bytes()
    with pytest.raises(QueryError):
        paired.query(sql)
    assert paired.location.read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"secret.txt", "storehouse.db"}


def test_a_condition_cannot_add_a_statement(paired):
    with pytest.raises(QueryError, match="single SELECT"):
        paired.structures(where="true); SELECT (1")
