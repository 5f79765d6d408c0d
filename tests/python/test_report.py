import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest

import ringfault

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build" / "ringfault"
FIELD = ROOT / "scenarios/campaigns/field.h5"
HOSTILE_NAME = "<img src=x onerror=alert(1)>.h5"


def call(folder, *words, status=0):
    done = subprocess.run([PROGRAM, *words], capture_output=True, text=True, cwd=folder)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    small = ["model.width=16", "model.layers=1", "campaign.trials=96", "campaign.clean_steps=400"]
    sets = [f"--set={change}" for change in small]
    call(folder, "campaign", ROOT / "scenarios/campaigns/quick.toml", "--out=campaign.h5", *sets)
    call(folder, "run", ROOT / "scenarios/bad-gpu.toml", f"--out={HOSTILE_NAME}", *sets[:2])
    sweep = ["--sweep=cluster.nodes=8,64,4096", "--set=sim.engine=fast", "--out=sweep.h5"]
    call(folder, "sim", ROOT / "scenarios/sim/checks-at-scale.toml", *sweep)
    call(folder, "sim", ROOT / "scenarios/sim/failing-link.toml", "--out=sim.h5")
    call(folder, "plan", "llama-70b", "--max-risk=0.5", "--out=plan.h5")
    files = ["campaign.h5", HOSTILE_NAME, "sweep.h5", "sim.h5", "plan.h5", FIELD]
    call(folder, "report", *files, "-o", "page.html")
    return folder


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_page_opens_with_the_answer_and_needs_nothing_else(results):
    html = (results / "page.html").read_text()
    page = Page(html)
    harmful = ringfault.read(results / "campaign.h5").summary["harmful"]
    assert html.index(f"detected {harmful['detected']} of {harmful['trials']}") < html.index("<svg")
    assert "replay in step 40, and blamed node 2" in html
    assert HOSTILE_NAME in page.texts
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    assert not re.search(r'="[^"]*\b(nan|inf)\b', html)
    assert page.tags.count("svg") == 10


def test_chromium_draws_everything_inside_its_chart(results):
    if shutil.which("chromium") is None:
        pytest.skip("no chromium")
    probe = """<script>
      const inside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 &&
                               a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
      document.title = JSON.stringify([...document.querySelectorAll("svg")].map(svg => {
        const marks = [...svg.querySelectorAll("text, circle, line, polyline")]
          .map(mark => mark.getBoundingClientRect()).filter(box => box.width + box.height > 0);
        return [marks.length, marks.filter(b => !inside(b, svg.getBoundingClientRect())).length];
      }));</script>"""
    (results / "probe.html").write_text((results / "page.html").read_text() + probe)
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={results}/profile", "--dump-dom"]
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    done = subprocess.run(
        ["chromium", *flags, results / "probe.html"], capture_output=True, text=True, timeout=120
    )
    charts = json.loads(re.search("<title>(.*?)</title>", done.stdout)[1])
    assert len(charts) == 10
    assert all(marks > 15 and outside == 0 for marks, outside in charts), charts


def test_the_matrix_has_each_count_in_its_place(results):
    html = (results / "page.html").read_text()
    matrix = re.search("What each check detects.*?</table>", html, re.DOTALL)[0]
    shown = [(int(hits), int(trials)) for hits, trials in re.findall(r"(\d+) of (\d+) \(", matrix)]
    coverage = ringfault.read(results / "campaign.h5")["coverage"].query("trials > 0")
    assert shown == list(zip(coverage.detected, coverage.trials, strict=True))
    assert len(set(shown)) > 4


def figure(results, title):
    return re.search(f"{title}.*?</figure>", (results / "page.html").read_text(), re.DOTALL)[0]


def test_the_bit_maps_have_each_count_in_its_place(results):
    campaign = ringfault.read(results / "campaign.h5")
    detected = campaign["detections"].groupby("trial").detected.any().reset_index()
    trials = campaign["trials"].merge(detected).query("changed > 0 and bit >= 0")
    assert trials.detected.any()
    for title, column in (("Which bits do harm", "harmed"), ("Which bits are det", "detected")):
        cells = trials.groupby(["site", -trials.bit])[column].agg(["sum", "count"])
        shown = re.findall(r"(\d+) of (\d+) \(", figure(results, title))
        assert [[int(count) for count in cell] for cell in shown] == cells.to_numpy().tolist()


def test_the_charts_draw_the_harmful_trials_own_figures(results):
    campaign = ringfault.read(results / "campaign.h5")
    harmful = campaign["detections"].merge(campaign["trials"].query("harmed"))
    by_check = harmful.groupby("check", sort=False)
    shares = 100 * by_check.detected.mean()
    dots = r"<title>(\w+): (\S+), (\S+)</title>"
    costs = campaign["cost"].set_index("check").step_time_ratio
    points = re.findall(dots, figure(results, "Cost against coverage"))
    assert {check: (float(x), float(y)) for check, x, y in points} == {
        check: pytest.approx((max(0, 100 * costs[check] - 100), share), rel=1e-3, abs=1e-6)
        for check, share in shares.items()
    }

    # Each line starts at the share with a latency of 0, and ends at the whole share.
    chart = figure(results, "How soon")
    ticks = re.findall(r'y="([\d.]+)" text-anchor="end">(0|100)<', chart)
    bottom, top = (float(y) - 4 for y, _ in ticks)
    at_once = 100 * by_check.latency.apply(lambda latency: (latency == 0).sum() / len(latency))
    lines = re.findall(r'<polyline points="[\d.]+,([\d.]+) [^"]*,([\d.]+) "', chart)
    drawn = [100 * (bottom - float(y)) / (bottom - top) for ends in lines for y in ends]
    expected = [share for ends in zip(at_once, shares, strict=True) for share in ends]
    assert drawn == pytest.approx(expected, abs=0.1)

    roc = re.findall(dots, figure(results, "What a lower threshold buys"))
    chosen = json.loads(call(results, "thresholds", "campaign.h5", "--json").stdout)
    norm = chosen["checks"][-1]["curve"][0]
    assert next((float(x), float(y)) for check, x, y in roc if check == "norm") == pytest.approx(
        (norm["false_alarms"] / norm["clean_steps"], 100 * norm["detected"] / norm["trials"]),
        rel=1e-3,
    )


def test_every_file_states_its_model_ranks_faults_and_checks(results):
    parts = (results / "page.html").read_text().split("<h2>")[1:]
    setups = [
        dict(re.findall(r"(?s)<th>(\w+)</th>\n<td>(.*?)</td>", part.split("</table>")[0]))
        for part in parts
    ]
    campaign, run, sweep, sim, plan, field = setups
    assert all({"model", "ranks", "faults", "checks"} <= set(setup) for setup in setups)
    assert campaign["model"].startswith("a GPT-2 of 1 layer, 16 wide")
    assert campaign["faults"].startswith("96 trials")
    assert run["faults"].startswith("fault at rank 2: ")
    assert "replay: every = 10" in run["checks"]
    assert sweep["ranks"] == "64 ranks on 8 nodes"
    assert sim["faults"].startswith("bad link: ")
    assert plan["model"].startswith("a Llama of 80 layers, 8,192 wide")
    assert "tensor 8 x pipeline 4 x data 128" in plan["ranks"]
    assert "threshold = 33.1" in field["checks"]
    assert field["digest"] == "cfa73d4bf014992a"


def test_a_plans_page_opens_with_its_decision_and_has_the_settings(results):
    plan = ringfault.read(results / "plan.h5")
    call(results, "report", "plan.h5", "-o", "plan.html")
    html = (results / "plan.html").read_text()
    opening = " ".join(Page(html[: html.index("<h2>")]).texts)
    low, high = plan.summary["unseen_corruption_chance_interval"]
    assert f"({100 * low:.2g}% to {100 * high:.2g}%)" in opening
    for words in ("Run nonfinite", "false alarms a month", "Bad links add", "matters most"):
        assert words in opening
    assert plan.summary["tables"].strip() in Page(html).texts
    assert plan["bad_gpu"].errs_once_in.tolist() == [100, 10_000, 1_000_000]
    assert set(plan["inputs"].basis) == {"measured", "simulated", "assumed"}


@pytest.mark.parametrize(
    ("sweep", "axis"),
    [
        ("sim.compute_time=500ms,2s", "sim.compute_time (s)"),
        ("network.bandwidth=100Gbps,400Gbps", "network.bandwidth (Gb/s)"),
        ("sim.gradient_size=500MB,2GB", "sim.gradient_size (MB)"),
    ],
)
def test_a_sweep_over_values_with_units_has_charts(tmp_path, sweep, axis):
    call(tmp_path, "sim", os.devnull, "--set=sim.engine=fast", f"--sweep={sweep}", "--out=s.h5")
    call(tmp_path, "report", "s.h5", "-o", "s.html")
    assert Page((tmp_path / "s.html").read_text()).texts.count(axis) == 2


def test_costs_have_error_bars_and_thresholds_are_drawn(results):
    chart = figure(results, "Silent faults seen, against the cost")
    assert chart.count('class="bar"') == 2 * chart.count("<circle") == 18
    assert "threshold 0" in Page(figure(results, "Scores and thresholds")).texts
    assert "norm, ring at 5" in Page(figure(results, "What a lower threshold buys")).texts
    assert "limit on the risk" in Page(figure(results, "Risk against cost")).texts


def test_rows_that_repeat_are_folded(results):
    steps = Page(figure(results, "Steps corrupted before the alarm")).texts
    assert "recommended, own pass, every product and own pass, outside kernels" in steps


def test_a_report_loses_nothing(results):
    before = {name: (results / name).read_bytes() for name in ("page.html", "sim.h5")}
    assert "--force" in call(results, "report", "sim.h5", "-o", "page.html", status=2).stderr
    call(results, "report", "sim.h5", "-o", "sim.h5", "--force", status=2)
    assert before == {name: (results / name).read_bytes() for name in before}
    (results / "cut.h5").write_bytes((results / "campaign.h5").read_bytes()[:9000])
    assert "cut.h5" in call(results, "report", "cut.h5", "-o", "new.html", status=2).stderr
    assert not list(results.glob("new.html*"))
    with pytest.raises(ValueError, match=r"cut\.h5"):
        ringfault.read(results / "cut.h5")


def test_the_tables_give_the_summary_again(results):
    campaign = ringfault.read(results / "campaign.h5")
    changed = campaign["trials"].query("changed > 0")
    counts = campaign["detections"].merge(changed).groupby(["check", "site"]).detected.sum()
    assert counts.to_dict() == campaign["coverage"].set_index(["check", "site"]).detected.to_dict()
    assert changed.harmed.sum() == campaign.summary["harmful"]["trials"] > 0
    replays = campaign["clean_scores"].query("check == 'replay'")
    assert len(replays) == 40
    assert (replays.step % 10 == 0).all()
    assert ringfault.read(results / "sweep.h5")["points"].ranks.tolist() == [64, 512, 32768]
    steps = ringfault.read(results / HOSTILE_NAME)["steps"]
    assert steps[steps["score.replay"] > 0].step.tolist() == [40]


def test_csv_export(results, tmp_path):
    command = [sys.executable, "-m", "ringfault", results / "campaign.h5", tmp_path]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    subprocess.run(command, check=True, env=environment, capture_output=True)
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 96
    assert subprocess.run(command, env=environment, capture_output=True).returncode == 2
    table = pd.DataFrame({"text": ["=1+1", "plain"], "number": [-1, 2]})
    ringfault.Results("run", {}, {"t": table}).to_csv(tmp_path)
    assert (tmp_path / "t.csv").read_text() == "text,number\n'=1+1,-1\nplain,2\n"


def test_error_rates_and_step_time_share_one_time_axis(results):
    call(results, "sim", ROOT / "scenarios/sim/slow-steps.toml", "--record=ports.h5")
    answer = call(results, "report", "ports.h5", "-o", "links.html").stdout
    assert "A bad link at node18:nic0" in answer
    html = (results / "links.html").read_text()
    page = Page(html)
    assert page.tags.count("svg") == 1
    assert page.texts.count("minutes since the start") == 1
    steps, losses = (
        pd.DataFrame([point.split(",") for point in line.split()], dtype=float)
        for line in re.findall(r'<polyline points="([^"]+)"', html)[:2]
    )
    beside = pd.merge_asof(losses, steps, on=0, direction="nearest")
    assert beside["1_x"].corr(beside["1_y"]) > 0.8


def test_a_reported_ber_is_drawn_and_a_ports_name_stays_text(tmp_path):
    rows = [f"{1772442000 + 10 * i},<script>,{1 + i % 7}e-8" for i in range(30)]
    (tmp_path / "ber.csv").write_text("\n".join(["time,port,pre_fec_ber", *rows]))
    call(tmp_path, "report", "ber.csv", "-o", "ber.html")
    page = Page((tmp_path / "ber.html").read_text())
    assert {
        "pre-FEC BER",
        "threshold 1e-07",
        "<script>",
        "seconds since 2026-03-02 09:00:00 UTC",
    } <= set(page.texts)
    assert "script" not in page.tags
