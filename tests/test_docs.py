"""The manual's snippets, and the main example on a user's own files."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import skfractal
from skfractal import plot

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES)
def test_every_snippet_runs(page, request):
    if page == "recipes.md" and not request.config.getoption("--require-recipes"):
        pytest.skip("it needs the recipes extra and downloads a model; pass --require-recipes")
    namespace = {"__name__": "__main__"}
    for block in PAGES[page]:
        exec(compile(block, page, "exec"), namespace)


def test_the_api_page_lists_every_public_name():
    listed = set((ROOT / "docs" / "api.rst").read_text("utf-8").split())
    packages = [
        skfractal,
        skfractal.io,
        skfractal.datasets,
        skfractal.fractography,
        skfractal.inspection,
        plot,
    ]
    assert {name for package in packages for name in package.__all__} <= listed
