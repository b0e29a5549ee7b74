"""docs/api.md indexes every public name. The site generates the rest from the docstrings."""

import ast
import re
from pathlib import Path

import pytest

import klncc

INDEX = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


def public_names():
    """They are read from the source, because importing klncc.r needs R."""
    root = Path(klncc.__file__).parent
    for path in [*root.glob("*.py"), *root.glob("[!_]*/__init__.py")]:
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        module = module.removesuffix(".__init__")
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                yield module
                yield from (f"{module}.{name}" for name in ast.literal_eval(node.value))


def test_the_index_has_the_public_names_and_no_others():
    assert set(re.findall(r"`(klncc\.[\w.]+)`", INDEX)) == set(public_names()) - {"klncc"}


@pytest.mark.parametrize(
    ("cls", "heading"),
    [(klncc.ConditionalLogit, "a model"), (klncc.CoxModel, "a model"), (klncc.Fit, "a fit")],
)
def test_the_index_has_the_members_of_models_and_fits(cls, heading):
    table = INDEX.partition(f"| member of {heading} |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE)))
    assert set(listed) == {name for name in dir(cls) if not name.startswith("_")}
