import gzip
import re
from pathlib import Path

import pytest
import xlsxwriter

from storehouse import InputError
from tests.helpers import rows, table_sizes

CLEAN = "slab,adsorbate,energy,facet\nPt3Ni,OH,-0.512,111\nAu,O,2,100\nPd,H,1.234,111\n"
EXPECTED = [("Pt3Ni", "OH", -0.512, "111"), ("Au", "O", 2, "100"), ("Pd", "H", 1.234, "111")]
STORED = "SELECT alloy, adsorbate, energy, facet FROM published_energies"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name) as book:
        for title, lines in sheets.items():
            sheet = book.add_worksheet(title)
            for number, cells in enumerate(lines):
                sheet.write_row(number + 1, 1, cells)
    return name


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        "\ufeffsep=;\r\n" + SEMICOLONS.replace("\n", "\r\n"),
        "Slab, adsorbate and energy; 2024\n\n;;;\n" + SEMICOLONS.replace("\nAu", "\n;;;\n\nAu"),
        CLEAN.replace("facet\n", "facet\n,,[eV],\n").replace("111", "111.0"),
        "My results,,,\n" + CLEAN + CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        CLEAN.replace("slab,adsorbate,energy", '"SLAB", "Adsorbate","Adsorption Energy (eV)"'),
        CLEAN.replace("energy", "energy_eV").replace("slab", "# Surface").replace("-0.512", '"-0,512"'),
        CLEAN.replace("Pt3Ni,OH,-", "NiPt3,HO,\N{MINUS SIGN}").replace("111", '"(1,1,1)"').replace("100", "0 0 1"),
        CLEAN.replace("Pt3Ni,OH", "Ni₃Pt₉\N{NO-BREAK SPACE},*OH").replace("111", "1 1 1").replace(",2,", ",2.0E+00,"),
    ],
)
def test_text_as_people_save_it_gives_the_clean_rows(store, text):
    Path("clean.csv").write_text(CLEAN)
    Path("saved.csv").write_bytes(text.encode())
    assert not store.ingest_energies("saved.csv", method="DFT").failed
    assert rows(store, STORED) == EXPECTED
    assert not store.ingest_energies("clean.csv", method="DFT").added.total()


def test_a_workbook_gives_the_clean_rows(store):
    header = ["Slab", "Adsorbate", "Energy [eV]", "Facet"]
    table = [["Results"], [], header, *([*row[:3], int(row[3])] for row in EXPECTED), ["Pt", "O", "high"]]
    report = store.ingest_energies(workbook("a.xlsx", Notes=[["nothing"]], PBE=table), method="DFT")
    assert rows(store, STORED) == EXPECTED
    assert "a.xlsx, sheet PBE, row 8: its energy 'high' is not a number" in str(report)

    workbook("b.xlsx", PBE=table, RPBE=[header, ["Cu", "H", "0,1"]])
    with pytest.raises(InputError, match="sheet PBE, sheet RPBE"):
        store.ingest_energies("b.xlsx", method="DFT")
    assert store.ingest_energies("b.xlsx", method="RPBE", sheet="RPBE").added["energies"] == 1


def test_a_merged_cell_stands_for_each_of_its_rows(store):
    with xlsxwriter.Workbook("merged.xlsx") as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate([["slab", "adsorbate", "energy", "facet"], ["Pt", "O", 1], ["Pt", "H", 2]]):
            sheet.write_row(number, 0, cells)
        sheet.merge_range("D2:D3", "211")
    store.ingest_energies("merged.xlsx", method="DFT")
    assert rows(store, "SELECT facet FROM published_energies") == [("211",)] * 2


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_querys_output_comes_back_as_the_same_rows(store, cli, form):
    Path("clean.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    store.ingest_energies("clean.csv.gz", method="DFT")
    Path(f"out.{form}").write_bytes(cli("query", "published_energies", "--format", form).stdout_bytes)
    assert store.ingest_energies(f"out.{form}", method="DFT").known["energies"] == 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Pt,O,1,4", "both its separator and its decimal mark"),
        ('Pt,O,"1,234"', "a decimal or a thousands mark"),
        ("Pt(111),O,1.4", "end in a facet"),
        ("Pt,O,1_0", "not a number"),
    ],
)
def test_an_ambiguous_row_is_named_and_the_others_are_stored(store, row, message):
    Path("table.csv").write_text(f"slab,adsorbate,energy,site\nAu,O,2.1,top|A\nAg,O,2.2,\n{row}\n")
    report = store.ingest_energies("table.csv", method="DFT")
    assert report.added["energies"] == 2
    assert re.search(f"table.csv, line 4: .*{message}", str(report))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.replace("energy", "energy (kJ/mol)").encode(), "in kJ/mol"),
        ("a.csv", CLEAN.replace("facet", "model").encode(), "mixes the methods"),
        ("a.csv", CLEAN.replace("facet", "Energy").encode(), "more than one column 'energy'"),
        ("a.csv", CLEAN.replace("slab", "thing").encode(), "no header row"),
        ("a.csv", CLEAN.encode("utf-16"), "UTF-8"),
        ("a.csv", CLEAN.replace("Au", '"Au').encode(), "unexpected end of data"),
        ("a.csv", CLEAN.replace("facet\n", "facet\n,,meV,\n").encode(), "in meV"),
        ("a.csv", b"slab,adsorbate,energy,Unit\nPt,O,1,eV\nPt,H,-12,kcal/mol\n", "in kcal/mol"),
        ("a.csv", b"", "is empty"),
        ("a.xlsx", CLEAN.encode(), "cannot be read as a workbook"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(paired, name, content, message):
    sizes = table_sizes(paired.location)
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        paired.ingest_energies(name, method="DFT")
    assert table_sizes(paired.location) == sizes


def test_a_table_of_lattices_sets_the_enumerated_ones(store):
    Path("lattices.csv").write_text("Alloy;a;c\nNiPt3;3,9;\nPtAu;4,1;3,8\nPtNi;3,9;\nPd;390;\n")
    assert store.ingest_structures("lattices.csv", stage="relaxed").failed.total() == 2
    store.enumerate(alloys="Pt3Ni,AuPt", adsorbates="O")
    assert rows(store, "SELECT round(lattice_a, 6), round(lattice_c, 6) FROM slabs") == [(3.9, 3.9), (4.1, 3.8)]
