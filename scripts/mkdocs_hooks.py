"""What the site adds to docs/: the files that it links to, the reference, and typeset formulas."""

import html
import re
from pathlib import Path

import griffe
from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
SUBMODULES = ("datasets", "plot", "r", "sklearn")
# Files outside docs/, and their pages.
OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "LICENSE": "LICENSE.md",
    "examples/from_r.R": "examples/from_r.md",
    "examples/wilms.py": "examples/wilms.md",
    "python/klncc/datasets/data/NOTICE.md": "python/NOTICE.md",
}


def reference_pages():
    """A page for each name in klncc, and for each submodule, by its title."""
    package = griffe.load("klncc", search_paths=[ROOT / "python"], allow_inspection=False)
    pages = {
        name: directive(package[name], f"klncc.{name}", 1)
        for name in package.exports
        if name not in SUBMODULES
    }
    for name in SUBMODULES:
        module, path = package[name], f"klncc.{name}"
        members = [directive(module[each], f"{path}.{each}", 2) for each in module.exports]
        pages[path] = "".join([f"::: {path}\n    options: {{members: false}}\n\n", *members])
    return pages


def directive(member, path, level):
    # Users don't construct results, whose docstrings therefore list no parameters.
    constructed = str("\nParameters\n" in member.docstring.value).lower()
    options = f"heading_level: {level}, merge_init_into_class: {constructed}"
    return f"::: {path}\n    options: {{{options}}}\n\n"


def on_config(config):
    config.nav[-1]["Reference"] += [{name: f"reference/{name}.md"} for name in reference_pages()]
    fence = {"name": "math", "class": "math", "format": display_formula}
    config.mdx_configs["pymdownx.superfences"] = {"custom_fences": [fence]}


def on_files(files, config):
    pages = {f"reference/{name}.md": text for name, text in reference_pages().items()}
    for source, page in OUTSIDE.items():
        path = ROOT / source
        text = path.read_text(encoding="utf-8")
        if path.suffix != ".md":
            text = f"# {source}\n\n```{path.suffix[1:] or 'text'}\n{text}```\n"
        pages[page] = text
    for page, text in pages.items():
        files.append(File.generated(config, page, content=text))


def on_page_markdown(markdown, page, **_):
    """The pages' links are written to work in a checkout."""
    for source, target in OUTSIDE.items():
        markdown = re.sub(rf"\]\((\.\./)?{re.escape(source)}\)", f"]({target})", markdown)
    if page.file.src_uri == "api.md":
        markdown = re.sub(r"`(klncc\.[\w.]+)`(?!\])", r"[`\1`][\1]", markdown)
    return markdown.replace("](docs/", "](")


def on_page_content(content, **_):
    content = content.replace(" ± ", "&nbsp;±&nbsp;")
    inline = r'<span class="arithmatex">\\\((.*?)\\\)</span>'
    return re.sub(inline, lambda found: convert(html.unescape(found[1])), content, flags=re.DOTALL)


def display_formula(source, *_, **__):
    return f'<div class="formula">{convert(source, display="block")}</div>'
