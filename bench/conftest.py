"""Prints the tables after a run. With --update-docs it also writes them into docs/performance.md."""

import re
from pathlib import Path

import pytest

from harness import markdown, measure

RESULTS = []


def pytest_addoption(parser):
    parser.addoption("--update-docs", action="store_true", help="replace the measured tables in docs/performance.md")


@pytest.fixture
def contest(benchmark):
    return lambda case: RESULTS.append(measure(case, benchmark))


def pytest_terminal_summary(terminalreporter, config):
    page = Path(__file__).parent.parent / "docs" / "performance.md"
    for name in dict.fromkeys(result.case.table for result in RESULTS):
        table = markdown([result for result in RESULTS if result.case.table == name])
        terminalreporter.write(f"\n{name}\n\n{table}\n")
        if config.getoption("--update-docs"):
            marked = rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
            page.write_text(re.sub(marked, table + "\n", page.read_text(), count=1, flags=re.DOTALL))
