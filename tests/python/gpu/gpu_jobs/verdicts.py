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
