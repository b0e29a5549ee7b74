"""The pages of the manual that need R run, without a warning."""

import pytest

from tests.pages import pages_with_code, run_page
from tests.test_docstrings import check_docstring, public_calls


@pytest.mark.usefixtures("r")
@pytest.mark.parametrize("page", pages_with_code(needing_r=True))
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


@pytest.mark.parametrize("value", public_calls(["klncc.r"]))
def test_docstring(value):
    check_docstring(value)
