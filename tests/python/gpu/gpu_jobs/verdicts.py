"""What the results of guarded.py must be."""


def alarms_of(ranks):
    assert "refusal" not in ranks[0], ranks[0]["refusal"]
    assert all(rank["alarms"] == ranks[0]["alarms"] for rank in ranks)
    return ranks[0]["alarms"]


def assert_no_alarm(ranks):
    assert alarms_of(ranks) == []
    assert {"nonfinite", "replay", "fingerprint"} <= set(ranks[0]["checked"])
    assert len({rank["weights"] for rank in ranks}) == 1


def assert_rank_1_is_blamed(ranks, step, check):
    alarms = [(alarm["step"], alarm["check"], alarm["ranks"]) for alarm in alarms_of(ranks)]
    assert [rank["injections"] > 0 for rank in ranks] == [False, True, False]
    assert alarms == [(step, check, [1])]
    assert all(rank["stopped"] for rank in ranks)


def assert_guarded_and_unchanged(ranks, layout):
    """For the results of attached.py."""
    for rank in ranks:
        assert (rank["alarms"], rank["digest"], rank["share"]) == ([], rank["plain"], 1)
        # The compiled model recomputes no block.
        checks = {
            "matmul",
            "attention",
            "nonfinite",
            *([] if layout == "compiled" else ["recompute"]),
        }
        assert [checks <= set(scores) for scores in rank["scores"]] == [True] * 4
        assert rank["graphs"] > 0 or layout != "compiled"


def assert_stopped_for_rank_2(ranks, check):
    """In step 3, and before the update of step 4."""
    for rank in ranks:
        alarms = [(alarm["step"], alarm["check"], alarm["ranks"]) for alarm in rank["alarms"]]
        assert (alarms, rank["updates"]) == ([(3, check, [2])], 3)
