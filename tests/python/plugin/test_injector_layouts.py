"""Faults and campaigns in sharded jobs. One launch of four ranks on Gloo serves all tests."""

from functools import partial

import layout_jobs
import pytest
from layout_jobs import FAULTY, TENSORS

from ringfault.torch.faults import ranks


@pytest.fixture(scope="module")
def by_rank(tmp_path_factory):
    return ranks.launch(partial(layout_jobs.run, tmp_path_factory.mktemp("faults")), 4)


@pytest.mark.parametrize("layout", ["FSDP2", "HSDP", "tensor"])
def test_each_site_is_struck_on_one_rank(by_rank, layout):
    seen = [rank[layout] for rank in by_rank]
    for site in TENSORS:
        hits = [[(hit.index, hit.after) for hit in rank[site][0]] for rank in seen]
        assert hits == [[], [], [], [(5, 9)]], site

    def losses_changed(site):
        return [rank for rank, each in enumerate(seen) if each[site][1]]

    def gradients_changed(site):
        return {rank: each[site][2] for rank, each in enumerate(seen) if each[site][2]}

    for site in ("unit", "activation", "nonlinear"):
        assert losses_changed(site) == ([2, 3] if layout == "tensor" else [3]), site
    for site in ("saved", "backward"):
        assert losses_changed(site) == []
        assert "layers.0.up.weight" in gradients_changed(site)[0], site
    # A stored weight reaches every rank that gathers its shard.
    assert losses_changed("weight") == ([2, 3] if layout == "HSDP" else [0, 1, 2, 3])
    assert gradients_changed("reduced") == {FAULTY: {TENSORS["reduced"]}}
    assert gradients_changed("optimizer") == {}
    # Element 5 of a rank's own gradient is averaged into the first shard, which others hold.
    holders, mean_of = {"FSDP2": ([0], 4), "HSDP": ([0, 2], 4), "tensor": ([1], 2)}[layout]
    assert gradients_changed("gradient") == {rank: {TENSORS["gradient"]} for rank in holders}
    (hit,) = seen[FAULTY]["gradient"][0]
    assert seen[holders[0]]["moved by"] == pytest.approx((9 - hit.before) / mean_of)


def test_a_pipeline_stage_that_lacks_the_tensor_trains_on(by_rank):
    hits = [sorted(rank["pipeline"]) for rank in by_rank]
    assert hits == [[], [], [], sorted((site, 2) for site in TENSORS)]


@pytest.mark.parametrize("layout", ["FSDP2", "HSDP"])
def test_a_campaign_repeats_and_names_the_faulty_rank(by_rank, layout):
    summary = by_rank[0][layout]["campaign"]
    assert (summary["ranks"], summary["exact"], summary["suspected_corruption"]) == (4, True, [])
    assert summary["changed_nothing"] == summary["damage"]["none"] == 0
    sites = summary["first_firing"]["sites"]
    assert sites["unit"]["detected"] == sites["unit"]["trials"] > 0
    assert sites["saved"]["detected"] == sites["saved"]["trials"] > 0
