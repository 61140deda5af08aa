import re
from pathlib import Path

import pytest

from tidegate.spec import documents
from tidegate.spec.pipeline import PipelineFile
from tidegate.spec.reference import reference
from tidegate.spec.suite import Suite

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
AROUND = {
    "source": {"url": "https://api.example.com/orders"},
    "table": {"name": "shop.orders", "key": "id", "columns": {"id": "bigint", "updated_at": "timestamptz"}},
}


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", ["README", "sources", "windows", "tables", "quality"])
def test_the_examples_are_valid_files(name):
    [page] = [page for page in PAGES if page.stem == name]
    examples = [documents.load(text, name) for text in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())]
    assert examples
    for example in examples:
        model, data = (Suite, example) if "expectations" in example else (PipelineFile, AROUND | example)
        documents.validate(model, data, name)


def test_links_lead_to_pages_and_headings_that_exist():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ]
    assert len(links) > 10
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name}: {link}"
        assert not anchor or anchor in anchors(target), f"{page.name}: {link}"


def test_the_readme_leads_to_each_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_reference_is_that_of_the_models():
    assert (ROOT / "docs/reference.md").read_text() == reference(), "Run `make docs`."
