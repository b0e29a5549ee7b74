"""Every public call documents its parameters and its result, and has an example that runs."""

import doctest
import inspect
import re
from importlib import import_module

import matplotlib.pyplot as plt
import pytest

MODULES = ["klncc", "klncc.datasets", "klncc.plot", "klncc.sklearn"]


def public_calls(modules):
    """Functions, classes and the methods that klncc gives them, once each."""
    found = {}
    for module in map(import_module, modules):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value) or (inspect.isclass(value) and issubclass(value, Exception)):
                continue
            found[value] = name
            for base in getattr(value, "__mro__", ()):
                for member in vars(base) if base.__module__.startswith("klncc") else ():
                    method = getattr(value, member)
                    if not re.match(r"_|set_\w+_request", member) and inspect.isroutine(method):
                        found.setdefault(getattr(method, "__func__", method), f"{name}.{member}")
    return [pytest.param(value, id=name) for value, name in found.items()]


def check_docstring(value):
    text = inspect.getdoc(value)
    sections = dict(re.findall(r"^(\w+)\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", text, re.M | re.S))
    signature = inspect.signature(value)
    parameters = [p for name, p in signature.parameters.items() if name not in ("self", "cls")]
    # Users don't construct results, which have private fields.
    if not any(p.name.startswith("_") for p in parameters):
        headings = re.findall(r"^(\S[^:\n]*)", sections.get("Parameters", ""), re.M)
        assert set(re.findall(r"\w+", " ".join(headings))) == {p.name for p in parameters}
        assert not [p.name for p in parameters if p.annotation in ("Any", p.empty)]
    assert inspect.isclass(value) or signature.return_annotation == "None" or "Returns" in sections
    example = doctest.DocTestParser().get_doctest(sections["Examples"], {}, "example", None, 0)
    plt.switch_backend("Agg")
    try:
        failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    finally:
        plt.close("all")
    assert tried
    assert not failed


@pytest.mark.parametrize("value", public_calls(MODULES))
def test_docstring(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_docstring(value)
