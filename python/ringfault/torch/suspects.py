"""The devices that a job has blamed, and the withdrawal of blame for a fault in software."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from pathlib import Path

from ringfault._native import RunError
from ringfault._native import guard as native
from ringfault.torch import event_log
from ringfault.torch.checks.sightings import why_it_stands_out
from ringfault.torch.devices import Place, why_suspect
from ringfault.torch.records import Alarm

# Two devices that fail by themselves seldom do so within this many steps of each other.
_SAME_FAULT_STEPS = 10_000
_DEVICES_OF_A_RACE = 3
# The CPU confirms these checks' alarms from the operands, so no rounding and no data explains them.
_OF_OPERATIONS = ("matmul", "attention")


class Suspects:
    """Only rank 0 uses it, since only rank 0 has read the ledger."""

    def __init__(self, folder: Path, entries: event_log.EventLog, places: Sequence[Place]) -> None:
        self._folder, self._event_log, self._places = folder, entries, places
        # How many devices do the same work on other data.
        self.places = len(places)

    def refuse_listed_devices(self) -> None:
        listed = event_log.read_suspects(self._folder)
        for rank, place in enumerate(self._places):
            if place.device in listed:
                why = why_suspect(listed[place.device], self._folder)
                raise RunError(f"rank {rank} is on a suspect device: {why}")

    def reconsidered(self, alarm: Alarm) -> Alarm:
        """Without blame if another device has shown the same fault, now or in an earlier alarm."""
        if not alarm.ranks:
            return self._by_sightings(alarm)
        earlier, devices = self._same_fault(alarm, alarm.ranks), self.devices_of(alarm.ranks)
        elsewhere = [
            f"{device} showed the same fault in step {entry['step']}"
            for entry in earlier
            for device in entry["shown_on"]
            if device not in devices
        ]
        elsewhere += [
            f"{device} errs in the retests too" for device in self.devices_of(alarm.shown_on)
        ]
        if not elsewhere or self._stands_out(alarm, earlier):
            return dataclasses.replace(alarm, shown_on=[], work_of=alarm.work_of[: len(devices)])
        reason = f"{elsewhere[-1]}, so the fault follows the work, or is a race in software"
        shown_on = [*alarm.ranks, *alarm.shown_on]
        return dataclasses.replace(alarm, ranks=[], nodes=[], reason=reason, shown_on=shown_on)

    def add(self, alarm: Alarm) -> None:
        for place in (self._places[rank] for rank in alarm.ranks):
            where = {"device": place.device, "node": place.node or place.host}
            path = event_log.suspects_file(self._folder)
            event_log.append(path, "suspect", **where, step=alarm.step, check=alarm.check)

    def withdraw(self, alarm: Alarm) -> tuple[list[str], list[str]]:
        """Returns the devices that the alarm clears, and the nodes that were cordoned for them."""
        same = self._same_fault(alarm, alarm.shown_on) if alarm.shown_on else []
        # A device that was blamed for standing out from a known race stays blamed.
        earlier = list(itertools.takewhile(lambda entry: entry["ranks"], same))
        devices = [device for entry in earlier for device in entry["devices"]]
        cordoned = [node for entry in earlier for node in entry["cordoned"]]
        if not devices:
            return [], []
        self._remove(devices)
        self._event_log.add_withdrawal(devices)
        in_doubt = {entry["node"] for entry in event_log.read_suspects(self._folder).values()}
        return devices, [node for node in dict.fromkeys(cordoned) if node not in in_doubt]

    def devices_of(self, ranks: Sequence[int]) -> list[str]:
        return [self._places[rank].device for rank in ranks]

    def name(self, rank: int) -> str:
        place = self._places[rank]
        return f"rank {rank}, device {place.device}, node {place.node or place.host}"

    def locate(self, rank: int) -> tuple[int, int, str, str]:
        """The rank, its machine's number, its node's name if that is certain, and its device."""
        place = self._places[rank]
        machines = list(dict.fromkeys((each.host, each.node) for each in self._places))
        # As when a launcher hands one RINGFAULT_NODE_NAME to all its processes.
        ambiguous = any(node == place.node and host != place.host for host, node in machines)
        return rank, machines.index(place[:2]), "" if ambiguous else place.node, place.device

    def _by_sightings(self, alarm: Alarm) -> Alarm:
        """With blame if one device keeps stopping the job, each time in another step."""
        if len(alarm.seen_on) != 1 or alarm.cleared:
            return alarm
        (device,) = self.devices_of(alarm.seen_on)
        sightings = self._event_log.sightings | {alarm.step: device}
        reason = why_it_stands_out(device, list(sightings.values()), self.places)
        node = self.locate(alarm.seen_on[0])[1]
        return (
            dataclasses.replace(alarm, ranks=alarm.seen_on, nodes=[node], reason=reason, seen_on=[])
            if reason
            else alarm
        )

    def _same_fault(self, alarm: Alarm, ranks: Sequence[int]) -> list[event_log.Entry]:
        """The earlier alarms that may have been the same fault.

        A fault is the same if it has followed its rank to the rank's next device. It is also the
        same if reruns have given the right result after both alarms, which is how a race looks.
        """

        def is_same(entry: event_log.Entry) -> bool:
            # One wrong bit gives a NaN or only another gradient, so either check may find it.
            is_alike = entry["check"] == alarm.check or (entry["work_of"] and alarm.work_of)
            if not is_alike or abs(entry["step"] - alarm.step) > _SAME_FAULT_STEPS:
                return False
            both = entry["reproducible"] and alarm.reproducible
            neither = not (entry["reproducible"] or alarm.reproducible)
            follows_rank = entry["shown_by"] == ranks and (both or entry["step"] == alarm.step)
            return bool(neither or follows_rank)

        same = list(filter(is_same, self._event_log.blames))
        # Without retests, every fault looks as if it came and went. A job of thousands of GPUs can
        # have two bad ones, so a race takes a third device, or the same rank again.
        devices = {device for entry in same for device in entry["shown_on"]} | {
            *self.devices_of(ranks)
        }
        is_unknown = not alarm.retests and not any(entry.get("retests") for entry in same)
        if (
            is_unknown
            and len(devices) < min(_DEVICES_OF_A_RACE, len(self._places))
            and alarm.check in _OF_OPERATIONS
        ):
            return [entry for entry in same if entry["shown_by"] == ranks]
        return same

    def _stands_out(self, alarm: Alarm, earlier: list[event_log.Entry]) -> bool:
        """Whether a suspect has far more than its share of the alarms, as a bad GPU would."""
        # Each sighting is a device, and the rank whose work or state it got wrong.
        devices = self.devices_of(alarm.ranks)
        sightings = list(zip(devices, alarm.work_of or alarm.ranks, strict=False))
        for entry in earlier:
            sightings += zip(entry["shown_on"], entry["work_of"] or entry["shown_by"], strict=False)
        for device in devices:
            owners = [owner for each, owner in sightings if each == device]
            elsewhere = {owner for each, owner in sightings if each != device}
            # A race in one rank's work shows on the two devices that compute it, and on no other.
            follows_the_work = len(set(owners)) == 1 and owners[0] in elsewhere
            share = len(owners), len(sightings), len(self._places)
            if not follows_the_work and native.exceeds_its_share(*share):
                return True
        return False

    def _remove(self, devices: Sequence[str]) -> None:
        path = event_log.suspects_file(self._folder)
        lines = native.read_json_lines(path) if path.exists() else []
        kept = (line for line in lines if json.loads(line).get("device") not in devices)
        event_log.replace(path, kept)
