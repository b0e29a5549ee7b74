"""Run the pages that have figures, and save what each block draws as the image that follows it."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = ("plots.md", "scans.md", "validating.md", "case-biomarker.md", "case-risk-model.md")
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[.*?\]\((.*?)\))?", re.MULTILINE | re.DOTALL)

plt.switch_backend("Agg")
with TemporaryDirectory() as folder:
    os.chdir(folder)  # for the files that a page saves
    for page in PAGES:
        namespace = {}
        for code, image in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
            exec(code, namespace)
            if image:
                plt.savefig(DOCS / image, dpi=100, pil_kwargs={"optimize": True})
            plt.close("all")
