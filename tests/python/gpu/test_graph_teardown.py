"""The teardown watchdog around destroy_process_group, with a collective in a CUDA graph."""

import re


def test_a_live_graph_is_named_and_the_wait_is_ended(start, device):
    job = start("live_graph.py")
    assert job.results("sum") == [[9]] * 3
    status = job.status(0)
    cause = "live CUDA graphs, of which there are 1," if device.type == "cuda" else "no CUDA graph"
    warning = f"ringfault: warning: rank 0 has waited .* in destroy_process_group: {cause}"
    assert re.search(warning, job.log(0)), job.tail(0)
    assert status == 3


def test_without_a_live_graph_the_teardown_is_silent(start):
    job = start("live_graph.py", "reset")
    assert job.results("sum") == [[9]] * 3
    assert job.statuses() == [0, 0, 0], job.tail(0)
    assert "has waited" not in job.log(0)
