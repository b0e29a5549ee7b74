"""How the site's reference shows a docstring's parameters and attributes."""

from itertools import groupby

import griffe

LISTS = (griffe.DocstringSectionParameters, griffe.DocstringSectionAttributes)


class Layout(griffe.Extension):
    def on_object(self, *, obj, **_):
        for section in obj.docstring.parsed if obj.docstring else ():
            if isinstance(section, LISTS):
                groups = groupby(section.value, lambda entry: entry.description)
                section.value = [joined(list(entries), obj) for _, entries in groups]


def joined(entries, obj):
    """griffe splits "lam, alpha" in two, and gives both the first one's type and default."""
    first, *others = entries
    if others:
        return type(first)(", ".join(each.name for each in entries), description=first.description)
    first.annotation = spelt_out(first.annotation, obj)
    return first


def spelt_out(annotation, obj):
    """A private name for a set of choices, such as Ties, is replaced by the choices."""
    if isinstance(annotation, griffe.ExprName) and annotation.canonical_path.startswith("klncc."):
        named = obj.modules_collection[annotation.canonical_path]
        if named.is_attribute and str(named.value).startswith("Literal["):
            return named.value
    return annotation
