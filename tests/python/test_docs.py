"""The commands that the docs show work and print what is shown, and the links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
README, GUIDES = ROOT / "README.md", sorted(ROOT.glob("docs/guides/*.md"))
# Later pages read the files that these make.
FIRST = [README, *GUIDES, ROOT / "docs/results.md"]
PAGES = FIRST + sorted(set(ROOT.glob("docs/**/*.md")) - set(FIRST))
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?```(sh|text)\n(.*?)```", re.DOTALL)
FINDING = re.compile(r"\b[Aa] bad link|bad links|\bfails?\b|\"bad\"")
# Outside the guides, a campaign does not run at the size shown.
SMALL_CAMPAIGN = (
    " --set campaign.trials=24 --set campaign.clean_steps=120 --set campaign.cost_steps=2"
)


def commands_in(block):
    """Each with the exit status that its comment gives, or else None."""
    for line in block.replace("\\\n", " ").splitlines():
        status = re.search(r"# exits with (\d)", line)
        if command := re.sub(r"(^|\s+)# .*", "", line).strip():
            yield command, int(status[1]) if status else None


def commands_of(page, *, to_run):
    for mark, kind, block in BLOCK.findall(page.read_text()):
        if kind == "sh" and bool(mark) != to_run:
            yield from (command for command, _ in commands_in(block))


def missing_lines(shown, printed):
    """Three dots stand for any text in a line."""
    patterns = {line: ".*".join(map(re.escape, line.split("..."))) for line in shown.splitlines()}
    return [line for line, each in patterns.items() if not re.search(f"(?m)^{each}$", printed)]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a command unless it has run before, and returns what it printed."""
    folder, printed = tmp_path_factory.mktemp("docs"), {}
    shutil.copytree(ROOT / "tests/python/docs_inputs", folder, dirs_exist_ok=True)
    for name in ("build", "deploy", "python", "scenarios"):
        (folder / name).symlink_to(ROOT / name)
    path = f"{ROOT}/build:{ROOT}/.venv/bin:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT / "python")}

    def run(command, status, *, whole):
        if command in printed:
            return printed[command]
        for output in re.findall(r"(?:--out|-o|--csv|--junit|new) (\S+)", command):
            (folder / output).unlink(missing_ok=True)
        is_cut = command.startswith("ringfault campaign") and not whole
        result = subprocess.run(
            command + SMALL_CAMPAIGN * is_cut,
            shell=True,
            cwd=folder,
            env=variables,
            capture_output=True,
            text=True,
        )
        finds_fault = "link doctor" in command and FINDING.search(result.stdout)
        assert result.returncode == (status or (1 if finds_fault else 0)), f"{command}\n{result}"
        printed[command] = result.stdout + result.stderr
        return printed[command]

    return run


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(commands_of(page, to_run=True))], ids=lambda p: p.name
)
def test_its_commands_run_and_a_guides_print_what_it_shows(page, shell):
    printed = ""
    for mark, kind, block in BLOCK.findall(page.read_text()):
        if kind == "sh":
            commands = [] if mark else commands_in(block)
            printed = "".join(shell(*each, whole=page in GUIDES) for each in commands)
        elif page in GUIDES:
            assert missing_lines(block, printed) == [], printed


def test_the_readme_shows_what_the_demo_prints(program):
    shown = re.search(r"(?s)```text\n(.*?)```", README.read_text())[1]
    printed = subprocess.check_output([program, "run", "bad-gpu"], text=True)
    assert missing_lines(shown, printed) == []
    assert missing_lines(shown.replace("rank 2", "rank 3"), printed) != []


@pytest.mark.parametrize("guide", GUIDES, ids=lambda p: p.name)
def test_a_guide_has_under_800_words(guide):
    assert len(guide.read_text().split()) < 800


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
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in README.read_text()
    ]
