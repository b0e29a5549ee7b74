"""The manual's code runs, without a warning. r_validation/ runs the pages that need R."""

import subprocess
import sys

import pytest

from tests.pages import ROOT, pages_with_code, run_page


@pytest.mark.parametrize("page", pages_with_code(needing_r=False))
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def test_the_quick_simulations_print_their_tables():
    names = ["forms", "pairs", "coverage", "marker", "wilms", "sampling", "several", "imputation"]
    names += ["parent_edges"]
    command = [sys.executable, "-m", "benchmarks.simulations", "--replicates", "2", *names]
    studies = subprocess.check_output(command, cwd=ROOT, encoding="utf-8").split("## ")[1:]
    assert [study.partition(":")[0] for study in studies] == names
    assert all("|---|" in study for study in studies)
