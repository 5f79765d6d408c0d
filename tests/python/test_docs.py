"""The commands that the docs show work, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Later pages read the files that these two make.
FIRST = [ROOT / "README.md", ROOT / "docs/results.md"]
PAGES = FIRST + sorted(set(ROOT.glob("docs/*.md")) - set(FIRST))
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?```sh\n(.*?)```", re.DOTALL)
FINDING = re.compile(r"\b[Aa] bad link|bad links|\bfails?\b|\"bad\"")
# A campaign is the one command that does not run at the size shown.
SMALL_CAMPAIGN = (
    " --set campaign.trials=24 --set campaign.clean_steps=120 --set campaign.cost_steps=2"
)


def commands_of(page, *, to_run):
    for mark, block in BLOCK.findall(page.read_text()):
        if bool(mark) != to_run:
            for line in block.replace("\\\n", " ").splitlines():
                if command := re.sub(r"(^|\s+)# .*", "", line).strip():
                    yield command


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    folder, done = tmp_path_factory.mktemp("docs"), set()
    shutil.copytree(ROOT / "tests/python/docs_inputs", folder, dirs_exist_ok=True)
    for name in ("build", "deploy", "python", "scenarios"):
        (folder / name).symlink_to(ROOT / name)
    path = f"{ROOT}/build:{ROOT}/.venv/bin:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT / "python")}

    def run(command):
        if command in done:
            return
        done.add(command)
        for output in re.findall(r"(?:--out|-o|--csv|--junit|new) (\S+)", command):
            (folder / output).unlink(missing_ok=True)
        if command.startswith("ringfault campaign"):
            command += SMALL_CAMPAIGN
        result = subprocess.run(
            command, shell=True, cwd=folder, env=variables, capture_output=True, text=True
        )
        finds_fault = "link doctor" in command and FINDING.search(result.stdout)
        assert result.returncode == (1 if finds_fault else 0), f"{command}\n{result}"

    return run


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands_of(page, to_run=True))], ids=lambda p: p.name
)
def test_its_commands_run(page, shell):
    for command in commands_of(page, to_run=True):
        shell(command)


def test_the_readme_shows_what_the_demo_prints(program):
    shown = re.search(r"(?s)```text\n(.*?)```", FIRST[0].read_text())[1].splitlines()
    printed = subprocess.check_output([program, "run", "bad-gpu"], text=True).splitlines()
    assert [line for line in shown if line not in printed] == []


def test_commands_that_cannot_run_here_have_real_flags_and_targets(program):
    seen = 0
    for command in (each for page in PAGES for each in commands_of(page, to_run=False)):
        words = shlex.split(command.split(" -- ")[0])
        if words[0] == "make" and len(words) > 1 and words[1].isalpha():
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
        if "ringfault" not in words:
            continue
        words = words[words.index("ringfault") + 1 :]
        name = words[: 2 if words[0] in ("link", "node") else 1]
        usage = subprocess.check_output([program, *name, "--help"], text=True)
        for flag in (word.split("=")[0] for word in words if word.startswith("--")):
            assert re.search(rf"{flag}\s", usage), f"{command}: {flag}"
            seen += 1
    assert seen > 0


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken
    assert not [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ]
