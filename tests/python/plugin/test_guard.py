"""The checks under the real torchrun. The jobs are the cases in guard_jobs/."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from guard_jobs.launch import Cases

import ringfault

NINE = {"nonfinite", "replay", "fingerprint", "seal", "reduce", "norm", "loss", "moments", "update"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("three")


@pytest.fixture(scope="module")
def three(folder):
    healthy = "healthy", "gpt2", "stateful", "other_kernels", "bad_data"
    with Cases(3, folder, *healthy, "faulty", "limits", "restarts", "rollbacks") as cases:
        yield cases


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    with Cases(4, tmp_path_factory.mktemp("four"), "two_by_two") as cases:
        yield cases


def alarms_of(ranks):
    assert "error" not in ranks[0], ranks[0]["error"]
    assert all(rank["alarms"] == ranks[0]["alarms"] for rank in ranks)
    return ranks[0]["alarms"]


def assert_untouched_and_exact(ranks, checks):
    assert alarms_of(ranks) == []
    assert [rank["digest"] for rank in ranks] == [rank["plain"] for rank in ranks]
    assert {check for scores in ranks[0]["scores"] for check in scores} == checks
    assert tomllib.loads(ranks[0]["checks"])["checks"].get("replay", {}).get("tolerance", 0) == 0


@pytest.mark.parametrize(
    "case",
    [
        "conv",
        "gpt2",
        "gpt2_autocast_and_accumulation",
        "gpt2_as_its_own_loss",
        "frozen_layer",
        "channels_last",
        "bf16_autocast",
        "grad_scaler",
        "grad_scaler_fused",
        "accumulation",
        "accumulation_without_no_sync",
        "unused_parameters",
        "static_graph",
        "activation_checkpoints",
        "compiled_inside_ddp",
        "compiled_around_ddp",
        "allreduce_hook",
        "zero",
    ],
)
def test_all_checks_leave_a_healthy_job_its_bits(three, case):
    assert_untouched_and_exact(three[case], NINE)


def test_so_they_do_on_four_ranks(four):
    assert_untouched_and_exact(four["conv"], NINE)


@pytest.mark.parametrize("case", ["gradients_in_bf16", "subnormal_gradients_in_fp16"])
def test_reduce_allows_for_the_rounding_of_narrow_gradients(three, case):
    scores = three[case][0]["scores"]
    assert len(scores) == 8
    assert all(0 < score < 0.25 for score in scores)


def test_a_compressing_hook_leaves_all_checks_but_reduce(three):
    assert_untouched_and_exact(three["compressing_hook"], NINE - {"reduce"})


@pytest.mark.parametrize("case", ["fsdp", "hybrid_sharding"])
def test_fsdp2_leaves_all_checks_but_those_of_copies(three, case):
    assert_untouched_and_exact(three[case], NINE - {"fingerprint", "reduce"})


@pytest.mark.parametrize(
    "case", ["dynamic_rope", "state_of_every_kind", "cache_that_cannot_be_sent", "views_as_inputs"]
)
def test_an_auditor_gets_the_owners_module_state_and_layout(three, case):
    assert_untouched_and_exact(three[case], {"replay"})


@pytest.mark.parametrize("case", ["grad_scaler", "grad_scaler_fused"])
def test_the_scaler_did_overflow(three, case):
    assert three[case][0]["scale"] < 2**22


@pytest.mark.parametrize(
    ("case", "step", "check"),
    [
        ("nan_gradient", 3, "nonfinite"),
        ("inf_under_a_scaler", 3, "nonfinite"),
        ("nan_reduced_copy", 3, "nonfinite"),
        ("last_bit_of_a_gradient", 4, "replay"),
        ("faulty_from_the_start", 2, "replay"),
        ("fault_in_accumulation", 2, "replay"),
        ("fault_when_compiled", 2, "replay"),
        ("fault_under_compression", 2, "replay"),
        ("flipped_weight", 4, "fingerprint"),
        ("broken_seal", 3, "seal"),
        ("broken_gradient_seal", 2, "seal"),
        ("wrong_reduced_copy", 3, "reduce"),
        ("huge_reduced_copy", 3, "norm"),
        ("norm_spike", 7, "norm"),
        ("loss_spike", 7, "loss"),
        ("negative_moment", 3, "moments"),
        ("negative_moment_under_zero", 3, "moments"),
        ("wild_update", 7, "update"),
        ("fsdp_nan", 2, "nonfinite"),
        ("fsdp_seal", 3, "seal"),
        ("fsdp_moments", 3, "moments"),
        ("fault_beside_another_kernel", 4, "replay"),
        ("fault_behind_another_kernel", 4, "replay"),
        ("lasting_last_bit_of_a_gradient", 4, "replay"),
        ("lasting_low_bit_of_an_activation", 4, "replay"),
        ("lasting_last_bit_in_bf16", 4, "replay"),
        ("lasting_small_error_in_one_column", 4, "replay"),
        ("lasting_second_bit_anywhere_in_bf16", 4, "replay"),
        ("last_bit_stuck_everywhere", 4, "replay"),
        ("lost_precision", 4, "replay"),
        ("last_gradients_are_wrong", 3, "replay"),
        ("only_the_last_gradient_is_wrong", 3, "replay"),
        ("last_weights_differ", 3, "fingerprint"),
        ("last_moments_are_wrong", 3, "moments"),
        ("last_update_is_not_finite", 3, "nonfinite"),
    ],
)
def test_the_faulty_rank_is_blamed(three, case, step, check):
    first = alarms_of(three[case])[0]
    assert (first["step"], first["check"], first["ranks"]) == (step, check, [1])
    assert not first["cleared"]


@pytest.mark.parametrize("case", ["last_bit_of_a_gradient", "flipped_weight"])
def test_so_it_is_among_four(four, case):
    assert [(alarm["step"], alarm["nodes"]) for alarm in alarms_of(four[case])] == [(4, [1])]


def test_two_nodes_cannot_vote(four):
    (alarm,) = alarms_of(four["two_nodes_blame_nobody"])
    assert alarm["ranks"] == []
    assert "needs three nodes" in alarm["reason"]


def test_an_alarm_names_the_tensor(three):
    for case in ("nan_gradient", "flipped_weight"):
        assert alarms_of(three[case])[0]["tensors"] == ["conv.weight"]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("nan_in_the_data", [(7, "nonfinite", False)]),
        ("spike_in_the_data", [(7, "norm", True), (7, "loss", True)]),
        ("script_writes_weights", [(3, "seal", True)]),
        ("forgetful_optimizer", [(1, "update", False)]),
        ("observer_of_a_model_that_counts", [(6, "replay", False)]),
        ("seals_broken_on_most_ranks", [(2, "seal", False)]),
        ("skipped_nan", [(3, check, True) for check in ("nonfinite", "norm", "loss")]),
        ("nan_that_is_zeroed", [(3, "nonfinite", True)]),
        ("masked_labels", []),
        ("rounding_that_tips_a_router", [(4, "replay", True)]),
        ("rank_0_loads_averaged_weights", []),
    ],
)
def test_no_device_is_blamed_without_proof(three, case, expected):
    alarms = alarms_of(three[case])
    assert [(alarm["step"], alarm["check"], alarm["cleared"]) for alarm in alarms] == expected
    assert all(alarm["ranks"] == [] for alarm in alarms)


@pytest.mark.parametrize("launch", ["three", "four"])
def test_a_micro_batch_is_replayed_on_the_next_node(request, launch):
    ranks = request.getfixturevalue(launch)["where_replays_run"]
    for rank, result in enumerate(ranks):
        owner = (rank - result["per_node"]) % len(ranks)
        _, own, replayed = result["seen"]
        assert replayed == [3, owner, ranks[owner]["seen"][1][2]]
        assert replayed[2] != own[2]


def test_a_model_that_does_not_repeat_gets_a_tolerance(three):
    ranks = three["model_that_does_not_repeat"]
    assert "does not repeat its bits" in ranks[0]["said"]
    assert 1e-6 <= tomllib.loads(ranks[0]["checks"])["checks"]["replay"]["tolerance"] <= 1e-4
    first = alarms_of(ranks)[0]
    assert (first["step"], first["check"], first["ranks"]) == (8, "replay", [1])


@pytest.mark.parametrize(
    ("launch", "case", "step"),
    [
        ("three", "other_kernel_from_the_start", 1),
        ("three", "other_kernel_later", 4),
        ("three", "other_kernel_in_bf16", 4),
        ("three", "other_kernel_when_compiled", 1),
        ("three", "kernel_that_stops_repeating", 4),
        ("four", "other_kernel_among_two_nodes", 4),
    ],
)
def test_other_kernels_get_a_tolerance_and_no_blame(request, launch, case, step):
    ranks = request.getfixturevalue(launch)[case]
    assert alarms_of(ranks) == []
    tolerance = tomllib.loads(ranks[0]["checks"])["checks"]["replay"]["tolerance"]
    assert 1e-6 <= tolerance <= (0.1 if "bf16" in case else 1e-4)
    distances = {i + 1: each["replay"] for i, each in enumerate(ranks[0]["scores"]) if each}
    assert all((0 < far <= tolerance) == (at >= step) for at, far in distances.items())


def test_a_lasting_fault_is_diagnosed_once(three):
    ranks = three["lasting_fault_in_a_job_that_trains_on"]
    assert [(alarm["step"], alarm["ranks"]) for alarm in alarms_of(ranks)] == [(4, [1]), (6, [1])]
    # Its own pass, the audit, and at most a third opinion.
    assert ranks[1]["passes"][1] <= 3 < ranks[1]["passes"][0]


def test_a_new_tolerance_begins_a_new_file_of_scores(three, folder):
    assert "step 4: the model does not repeat its bits" in three["other_kernel_later"][0]["said"]
    files = (folder / "other_kernel_later/ringfault-state").glob("*.h5")
    steps = {path.name: list(ringfault.read(path)["steps"]["step"]) for path in files}
    assert steps == {"scores.1.h5": [1, 2, 3], "scores.h5": [4, 5, 6]}


def test_a_skipped_update_does_not_clear_a_faulty_device(three):
    assert three["skipped_nan"][0]["steps"] == 5
    assert three["skipped_nan_of_a_device"][0]["blamed"] == [1]


def test_a_loss_near_zero_raises_few_alarms_and_hides_no_fault(three):
    *healthy, fault = alarms_of(three["loss_near_zero"])
    assert len(healthy) <= 4
    assert all(alarm["cleared"] for alarm in healthy)
    assert (fault["step"], fault["ranks"]) == (41, [1])


def test_a_last_step_that_cannot_be_checked_is_named(three):
    said = three["rank_0_loads_averaged_weights"][0]["said"]
    assert "the last step, 3, was not checked by replay, fingerprint" in said


def test_a_job_without_gloo_connects_over_nccls_interface(three):
    for rank in three["job_without_gloo"]:
        assert (rank["interfaces"], rank["left"], rank["ranks"]) == (["lo"], None, [0, 1, 2])


def test_a_guard_that_waits_does_so_once_a_step_and_otherwise_only_to_replay(three):
    for rank in three["host_synchronisations"]:
        # The first step has the self-test, and the fourth a replay.
        assert rank["waits"] == {"true": [1, 1, 1, 1], "false": [0, 0, 1, 0]}
        assert rank["other_waits"] == rank["downloads"] == 0
        assert {"replay", "fingerprint", "moments", "seal", "reduce", "matmul"} <= set(
            rank["scores"]
        )


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (
            "reduce_under_compression",
            "checks.reduce does not work with the communication hook fp16",
        ),
        ("overlapped_zero", "ZeroRedundancyOptimizer with overlap_with_ddp is not supported"),
        ("a_bare_model", "neither DistributedDataParallel nor FSDP2"),
        ("reentrant_checkpoints", "use_reentrant=True"),
        ("labels_from_a_closure", "must take the whole micro-batch as arguments"),
        ("replay_of_a_collective", "checks.replay does not work with a collective"),
        ("join", "Join is not supported"),
        ("replay_under_tensor_parallelism", "checks.replay does not work with tensor or expert"),
        ("fsdp_with_pipeline_parallelism", "FSDP2 over only some of the job's ranks, as with pipe"),
        ("real_actions_with_link_faults", "pass 'drill'"),
    ],
)
def test_what_cannot_work_is_refused_by_name(three, case, words):
    assert all(words in rank["error"] for rank in three[f"refuses_{case}"])


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("trains_on", "suspect: rank 1"),
        ("fails_in_a_replay", "no room for a replay"),
        ("gets_what_cannot_be_sent", "cannot be sent"),
        ("cannot_write", "warning: "),
        ("leaves_out_a_check", "leaves out checks.moments"),
        ("cannot_meet", "nothing is checked"),
        ("cannot_start_on_one_rank", "nothing is checked: the guard of rank 1 failed"),
        ("of_a_model_that_counts", "nobody is blamed: most ranks are outvoted"),
        ("of_a_pass_that_writes_weights", "does not work with weights that change"),
        ("of_a_collective", "does not work with a collective"),
        ("of_uneven_inputs", "Join is not supported"),
    ],
)
def test_an_observer_never_stops_or_changes_training(three, case, words):
    ranks = three[f"observer_{case}"]
    assert [rank["digest"] for rank in ranks] == [rank["plain"] for rank in ranks]
    assert words in ranks[0]["said"]


def test_thresholds_reads_an_observers_scores(three, folder, program):
    scores = folder / "observer_leaves_out_a_check/ringfault-state/scores.h5"
    done = subprocess.run([program, "thresholds", scores, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {row["check"] for row in json.loads(done.stdout)["checks"]} == NINE - {"moments"}


def test_an_alarm_stops_every_rank_and_names_the_safe_checkpoint(three):
    for rank in three["stop_and_restart"]:
        stopped = rank["lives"][0]
        assert (stopped["status"], stopped["alarm"]["step"]) == (3, 12)
        # The fault began in step 10, and step 8 had the last clean replay.
        assert stopped["safe"] == ["8.pt", 8]
    leader = three["stop_and_restart"][0]
    assert "suspect: rank 1, device gpu-1, node node-1" in leader["said"]
    assert [(gpu["rank"], gpu["node"]) for gpu in leader["alarms"][0]["gpus"]] == [(1, "node-1")]


def test_a_restart_refuses_the_suspect_device_and_a_suspect_checkpoint(three):
    for rank in three["stop_and_restart"]:
        _, same_device, too_new, sound = rank["lives"]
        assert "rank 1 is on a suspect device: gpu-1 on node-1" in same_device["refused"]
        assert "nothing after step 8 is safe" in too_new["refused"]
        assert sound == {"resumed": 8}


def test_what_a_stopped_job_saves_is_not_safe(three):
    assert three["saves_on_the_way_out"][0]["resumed"] == 6


def test_a_permanent_fault_costs_two_audits_of_steps(three):
    result = three["permanent_fault"][0]
    assert (result["alarm"]["retests"], result["alarm"]["failed_retests"]) == (20, 20)
    assert result["safe"] == ["32.pt", 32]
    assert "32.pt (step 32) is safe to resume from" in result["said"]


def test_a_rarer_fault_goes_further_back(three):
    mostly, half = three["rarer_faults_go_further_back"][0]["steps"]
    assert three["permanent_fault"][0]["safe"][1] > mostly > half
    # An audit in every fourth step passes a quarter of the time, and five in a row 0.1% of it.
    assert half <= 40 - 5 * 4


def test_a_young_job_starts_over_and_names_its_first_corrupted_step(three):
    result = three["rare_fault_in_a_young_job"][0]
    stopped, restarted = result["lives"]
    assert (stopped["safe"], stopped["risk"], restarted) == (None, 0, {"resumed": 0})
    assert "first went wrong in step 5, in the gradient of rank 1, after 4 that" in result["said"]


def test_a_restarted_job_that_doubts_its_checkpoint_goes_further_back(three):
    for rank in three["corrupted_checkpoint"]:
        first, *doubting, last = rank["lives"]
        assert first["safe"] == ["32.pt", 32]
        assert {(life["status"], life["alarm"]["check"]) for life in doubting} == {(3, "rollback")}
        assert last == {"resumed": doubting[-1]["safe"][1]}
        assert last["resumed"] < 29
    assert "first went wrong in step 29," in three["corrupted_checkpoint"][0]["said"]


def test_too_few_checkpoints_are_warned_of_and_none_is_called_safe(three):
    result = three["too_few_checkpoints"][0]
    stopped, restarted = result["lives"]
    assert (stopped["safe"], restarted) == (["16.pt", 16], {"resumed": 16})
    early, late = result["said"].split("step 24: replay")
    assert early.count("so keep more checkpoints") == 1
    assert late.count("is known to be safe") == late.count(" safe") == 2


def test_a_rollback_gives_up_no_more_than_max_rollback(three):
    result = three["bounded_rollback"][0]
    assert result["safe"] == ["14.pt", 14]
    assert "no kept checkpoint of the last 10 steps" in result["said"]


def test_a_nan_may_have_had_quiet_forerunners_and_a_flipped_weight_has_none(three):
    nan, flip = three["nan_of_a_rare_fault"][0], three["flipped_weight_in_a_long_job"][0]
    assert (nan["alarm"]["check"], nan["alarm"]["work_of"], nan["safe"]) == ("nonfinite", [1], None)
    assert (flip["alarm"]["work_of"], flip["safe"]) == ([], ["18.pt", 18])


@pytest.mark.parametrize("ranks", ["one_rank", "all_ranks"])
def test_a_job_with_an_injected_race_ends_with_no_node_out(three, ranks):
    result = three[f"injected_race_in_{ranks}"][0]
    *stopped, last = result["lives"]
    assert len(stopped) >= 3
    assert "refused" not in last
    assert result["suspects"] == []
    patches = [call for call in last["calls"] if call.startswith("patch")]
    assert 2 * sum('"unschedulable":true' in call for call in patches) == len(patches)


def test_the_last_step_is_judged_too(three):
    result = three["alarm_in_the_last_step"][0]
    assert (result["alarm"]["step"], result["safe"]) == (8, ["4.pt", 4])


def test_destroy_process_group_sees_to_that(tmp_path):
    with Cases(4, tmp_path, "two_by_two") as cases:
        result = cases["left_open"][0]
    assert result["alarms_so_far"] == 0
    alarm = json.loads(Path(result["folder"], "alarms.jsonl").read_text())
    assert (alarm["step"], alarm["check"]) == (2, "fingerprint")


def test_a_fault_that_follows_the_work_clears_the_first_device(three):
    for rank in three["defect_in_software"]:
        assert [life["alarm"]["ranks"] for life in rank["lives"]] == [[1], []]
        assert rank["suspects"] == []
    assert "first is no longer a suspect" in three["defect_in_software"][0]["said"]


def test_a_race_gives_its_node_back_and_uses_up_no_retries(three):
    result = three["race_in_software"][0]
    *stopped, last = result["lives"]
    assert [life["alarm"]["ranks"] for life in stopped] == [[1], [], [], []]
    assert [life["alarm"]["shown_on"] for life in stopped] == [[], [2], [0], [2]]
    assert not {"status", "refused"} & last.keys()
    assert result["suspects"] == []
    patches = [call.split(maxsplit=4) for call in last["calls"] if call.startswith("patch")]
    assert [(words[2], '"unschedulable":true' in words[4]) for words in patches] == [
        ("node-1", True),
        ("node-1", False),
    ]


def test_two_devices_that_err_again_both_stay_listed(three):
    result = three["two_bad_devices"][0]
    assert [life["alarm"]["ranks"] for life in result["lives"]] == [[1], [2]]
    assert [json.loads(line)["device"] for line in result["suspects"]] == ["gpu-1", "gpu-2"]


def test_alarms_without_blame_use_up_the_retries(three):
    first, second, third = three["retries_run_out"][0]["lives"]
    assert first["safe"] == second["safe"] == ["2.pt", 2]
    assert "recovery.max_retries is 1" in third["refused"]


def test_a_node_is_cordoned_only_when_asked(three):
    dry, real = three["dry_run"][0], three["cordon"][0]
    assert [call.split()[:3] for call in dry["calls"]] == [["get", "node", "node-1"]]
    assert "kubectl patch node node-1" in dry["said"]
    assert real["calls"][-1].startswith("patch node node-1 ")


def test_link_faults_on_any_rank_make_the_job_a_drill(three):
    result = three["drill_with_link_faults"][0]
    assert [alarm["injected"] for alarm in result["alarms"]] == [True]
    assert "drill: blamed by replay" in result["calls"][-1]


def test_an_observer_only_warns_of_a_suspect_device(three):
    result = three["observer_on_a_suspect_device"][0]
    assert "status" not in result
    assert "warning: rank 1 is on a suspect device" in result["said"].split("-- observer")[1]
