"""Scenarios that both `ringfault run` and the guard can take as they are."""

SHARED = "recovery.enabled = false\ncluster.nodes = 3\ntrain.steps = 12\n"
DEFAULT = "nonfinite = {}, replay = { every = 2 }, fingerprint = { every = 2 }"
SCENARIOS = {
    name: f"{SHARED}checks = {{ {checks} }}\nfaults = [{{ rank = 1, step = 8, {fault} }}]"
    for name, (checks, fault) in {
        "nan": (DEFAULT, "kind = 'nan'"),
        "nan_in_software": (DEFAULT, "kind = 'nan', scope = 'software', lifetime = 'permanent'"),
        "low_bit": (DEFAULT, "bit = 2"),
        "lasting": (DEFAULT, "bit = 22, lifetime = 'permanent'"),
        "activation": (DEFAULT, "site = 'activation', kind = 'set', value = 50"),
        "reduced_nan": (DEFAULT, "site = 'reduced', kind = 'nan'"),
        "weight": ("fingerprint = { every = 3 }", "site = 'weight', bit = 20"),
        "weight_and_replay": (DEFAULT, "site = 'weight', kind = 'set', value = 3"),
        "sealed": ("seal = {}", "site = 'optimizer', bit = 10"),
        "mean": ("reduce = {}", "site = 'reduced', kind = 'set', value = 9"),
        "spike": ("norm = {}", "kind = 'set', value = 1e6"),
        "mean_spike": ("norm = { reduced = true }", "site = 'reduced', kind = 'set', value = 1e6"),
        "moments": (
            "moments = {}",
            "site = 'optimizer', state = 'exp_avg', kind = 'set', value = 1e6",
        ),
        "update": ("update = {}", "site = 'weight', kind = 'set', value = 1e6"),
    }.items()
}


def case_parity():
    from rig import Mlp, Run

    import ringfault.torch as rf

    alarms = {}
    for name, text in SCENARIOS.items():
        run = Run(Mlp())
        faults = rf.Injector(run.model, run.optimizer, text=text)
        alarms[name] = run.guarded(text).train(12)["alarms"]
        faults.close()
    return {"alarms": alarms}
