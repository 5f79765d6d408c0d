"""The keys of a summary without which the program refuses a file. Every release wrote them."""

from typing import Any

COUNTS = "trials detected confirmed blamed_right blamed_wrong"
CHECK = "check every kind threshold threshold_key"
# By the file's kind: the keys of the summary itself, and those of its objects and lists of rows.
KEYS = {
    "campaign": {
        "": "device ranks parameters horizon shard trials digest changed_nothing escapes notes "
        "suspected_corruption",
        "checks": CHECK,
        "cost": "check step_time_ratio interval",
        "coverage": "check site trials detected confirmed",
        "false_alarms": "check alarms blamed clean_steps interval",
        "any_check": COUNTS,
        "harmful": COUNTS,
        "quiet": COUNTS,
    },
    "run": {
        "": "device steps damage",
        "alarms": "step check nodes",
        "faults": "step",
        "recoveries": "resumed_from",
    },
    "scores": {"": "ranks steps", "checks": f"{CHECK} scores unbounded above_threshold"},
    "sim": {
        "points": "engine ranks clean_step_seconds mean_step_seconds slowdown slowdown_interval "
        "sampled simulated_steps not_modelled notes",
    },
}


def verify_keys(kind: str, summary: dict[str, Any]) -> None:
    """Raises ValueError if a key is missing, as when one of its letters has changed."""
    if kind == "sim" and "points" not in summary:
        # Without a sweep, the summary is the one point.
        summary = {"points": summary}
    for part, keys in KEYS.get(kind, {}).items():
        if part and part not in summary:
            raise ValueError(f"its summary is damaged: it lacks '{part}'")
        value = summary[part] if part else summary
        for row in value if isinstance(value, list) else [value]:
            if missing := [key for key in keys.split() if key not in row]:
                raise ValueError(f"its summary is damaged: it lacks '{missing[0]}'")
