"""The manual's export recipes keep labels as text, in a table of ratios and in a Table 1."""

import html
import re
import zipfile
from pathlib import Path

import pytest

from tests.pages import BLOCK, ROOT

docx = pytest.importorskip("docx", reason="needs the dependency group docs")

LABELS = ["=1+1", "<b>", "50% & _x_"]
RATIOS, *RECIPES, TABLE_1 = BLOCK.findall((ROOT / "docs" / "export.md").read_text(encoding="utf-8"))


@pytest.mark.parametrize("table", ["", TABLE_1], ids=["ratios", "table 1"])
def test_labels_stay_text(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join([RATIOS, table, *RECIPES]), namespace)
    cells = namespace["table"].to_numpy().tolist()
    assert all(any(row[0].startswith(label) for row in cells) for label in LABELS)

    (word,) = docx.Document("table.docx").tables
    assert [[cell.text for cell in row.cells] for row in word.rows[1:]] == cells

    with zipfile.ZipFile("table.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
        texts = re.findall(r"<t[^>]*>(.*?)</t>", book.read("xl/sharedStrings.xml").decode())
    assert "<f>" not in sheet
    assert {cell for row in cells for cell in row if cell} <= set(map(html.unescape, texts))

    assert r"50\% \& \_x\_" in Path("table.tex").read_text(encoding="utf-8")
    assert "<b>" not in Path("table.html").read_text(encoding="utf-8")
