"""Run docs/plots.md, and save what each block draws as the image that follows it."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[.*?\]\((.*?)\))?", re.MULTILINE | re.DOTALL)

plt.switch_backend("Agg")
namespace = {}
for code, image in BLOCK.findall((DOCS / "plots.md").read_text(encoding="utf-8")):
    exec(code, namespace)
    if image:
        plt.savefig(DOCS / image, dpi=100, pil_kwargs={"optimize": True})
    plt.close("all")
