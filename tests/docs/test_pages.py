"""The commands and code of the README and of docs/ do what the pages say."""

import pytest

from support.doc_blocks import marked_blocks, run_blocks
from support.processes import CHECKOUT


def runs():
    for page in (CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))):
        details = {block.detail for block in marked_blocks(page.read_text()) if block.action == "run"}
        if "" in details:
            yield pytest.param(page, False, id=page.stem)
        if "slow" in details:
            yield pytest.param(page, True, id=f"{page.stem}-whole", marks=pytest.mark.slow)


@pytest.mark.parametrize(("page", "slow"), list(runs()))
def test_page(page, slow, tmp_path):
    run_blocks(marked_blocks(page.read_text()), tmp_path, slow)


@pytest.mark.parametrize(
    "page",
    [
        "<!-- run -->\n```sh\nfalse\ntrue\n```",
        "<!-- run -->\n```python\n1 / 0\n```",
        "<!-- run -->\n```console\n$ echo 12\n1\n```",
        "<!-- run -->\n```python\nprint(1)\nprint(2)\n```\n<!-- output -->\n```\n2\n1\n```",
        "<!-- run -->\n\n```sh\ntrue\n```",
    ],
    ids=["command", "code", "output", "order", "stray mark"],
)
def test_a_wrong_page_fails(page, tmp_path):
    with pytest.raises(AssertionError):
        run_blocks(marked_blocks(page), tmp_path)
