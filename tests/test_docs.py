"""The examples in the README and the docs run. The blocks of one page share their names, in order.

A block that follows `<!-- not run -->` is skipped. A ```text block that follows `<!-- output -->` must be in
what the block before it printed, with `...` standing for anything.
"""

import linecache
import re
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]
BLOCK = re.compile(r"^(?:<!-- (?P<note>[a-z ]+) -->\n)?```(?P<language>\w*)\n(?P<text>.*?)^```", re.M | re.S)


@pytest.fixture(autouse=True)
def repeatable_draws():
    before = settings.get_current_profile_name()
    settings.register_profile("docs", derandomize=True)
    settings.load_profile("docs")
    yield
    settings.load_profile(before)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    markdown, namespace, printed = page.read_text("utf-8"), {"__name__": "example"}, ""
    for number, block in enumerate(BLOCK.finditer(markdown)):
        if block["note"] == "output":
            assert re.search(".*".join(map(re.escape, block["text"].strip().split("..."))), printed, re.S), printed
        elif block["language"] == "python" and block["note"] != "not run":
            if "import torch" in block["text"]:
                pytest.importorskip("torch")
            file, text = f"<{page.name}, block {number}>", block["text"]
            monkeypatch.setitem(linecache.cache, file, (len(text), None, text.splitlines(keepends=True), file))
            exec(compile(text, file, "exec"), namespace)
            printed = capsys.readouterr().out
