"""Every example in the README and the manual runs. Those on one page share their names."""

import inspect
import re
import runpy

import pytest
from matplotlib import pyplot

import fastkde
from support import ROOT, python

PAGES = {
    page: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}


@pytest.mark.parametrize("page", [page for page, examples in PAGES.items() if examples], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = f"import os; os.chdir({str(tmp_path)!r})\n" + "\n".join(PAGES[page]) + "\nprint('finished')"
    assert python("-W", "error::RuntimeWarning", "-c", script, MPLBACKEND="agg").endswith("finished\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("script", sorted(ROOT.glob("docs/gallery/*.py")), ids=lambda script: script.name)
def test_the_gallery_draws(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    runpy.run_path(str(script))
    pyplot.close("all")
    assert pyplot.imread(script.with_suffix(".png").name).std() > 0.05


@pytest.mark.parametrize("name", fastkde.__all__)
def test_signatures_can_be_read_at_run_time(name):
    public = getattr(fastkde, name)
    members = [getattr(public, member, None) for member in dir(public) if not member.startswith("_")]
    for function in filter(inspect.isfunction, [public, *members]):
        assert str(inspect.signature(function)).startswith("(")
