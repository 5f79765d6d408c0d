"""What a job does about its records: scores and alarms go out, and an alarm stops it."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path

from ringfault._native import InputError, RunError
from ringfault._native import guard as native
from ringfault.torch import ledger
from ringfault.torch.checks.peers import Peers, clear_way_for_restart
from ringfault.torch.devices import Place, why_suspect
from ringfault.torch.hindsight import Hindsight
from ringfault.torch.records import Alarm, CheckInfo, Checkpoint, StepRecord, Stopped, say
from ringfault.torch.score_log import ScoreLog


def checks_toml(checks: Mapping[str, CheckInfo]) -> str:
    return "\n".join(["[checks]", *(check.toml() for check in checks.values()), ""])


class Response:
    """Rank 0 reads, writes, prints and acts. The others learn from it what they need."""

    def __init__(
        self, settings: native.Settings, peers: Peers, places: list[Place], observes: bool
    ) -> None:
        self._settings, self._peers, self._places = settings, peers, places
        self._folder, self._leads, self._observes = settings.state_dir, peers.rank == 0, observes
        self.stops = settings.recovers and not observes
        self.ledger = ledger.Ledger(self._folder, writes=self._leads)
        self._hindsight = Hindsight(self._folder, peers.size)
        self._responder: native.Responder | None = None
        self._scores: ScoreLog | None = None
        usual = self._folder / "scores.h5" if observes else None
        self._scores_path = (settings.scores or usual) if self._leads else None
        self._warned: set[str] = set()
        self._printed: collections.Counter[str] = collections.Counter()

    def open(self, execute: bool, injected: bool) -> None:
        """Collective. Refuses a job that must not run, on all ranks alike."""
        refusal: Exception | None = None
        if self._leads:
            try:
                self._open(execute, injected)
            except (InputError, RunError, OSError) as error:
                refusal = RunError(str(error)) if isinstance(error, OSError) else error
                if not self._observes:
                    clear_way_for_restart()
        refusal = self._peers.gather(refusal)[0]
        if refusal and not self._observes:
            raise refusal
        if refusal:
            self.note(f"warning: {refusal}")

    def _open(self, execute: bool, injected: bool) -> None:
        self.ledger.load()
        self._responder = native.Responder(self._settings, execute, injected)
        if self.stops:
            # Now, and not at the alarm, is the time to find that it cannot be written.
            self._folder.mkdir(parents=True, exist_ok=True)
            self.ledger.path.touch()
            if len({place.host for place in self._places}) > 1:
                self._warn_unless_shared()
        suspects = ledger.read_suspects(self._folder)
        for rank, place in enumerate(self._places):
            if place.device in suspects:
                why = why_suspect(suspects[place.device], self._folder)
                raise RunError(f"rank {rank} is on a suspect device: {why}")
        if self.ledger.open_alarm is None or not self.stops:
            return
        with self.warning_of_errors():
            self._hindsight.load()
        if self.ledger.alarms_without_blame > self._settings.max_retries:
            raise RunError(
                f"{self.ledger.path}: {self.ledger.alarms_without_blame} alarms have blamed "
                f"nobody, and recovery.max_retries is {self._settings.max_retries}"
            )

    def _warn_unless_shared(self) -> None:
        if not native.is_on_shared_storage(self._folder):
            self.note(f"warning: {self._folder} seems to be this machine's own, so a restart on "
                      "another would know neither checkpoints nor suspects")  # fmt: skip

    def note(self, text: str) -> None:
        if self._leads:
            say(text)

    def resume(self) -> Checkpoint | None:
        """Collective. It fails even for an observer, where the job would lose its progress."""
        found: Checkpoint | Exception | None = None
        if self._leads:
            try:
                fresh = ledger.Ledger(self._folder, writes=False)
                fresh.load()
                found = fresh.newest()
                if found is None:
                    fresh.refuse_to_start_over()
            except (InputError, RunError, OSError) as error:
                found = error
        found = self._peers.gather(found)[0]
        if isinstance(found, Exception):
            raise found
        if found is not None:
            self.note(f"resumes after step {found.step}, from {found.path}")
        return found

    def start(self, step: int) -> None:
        """Collective in a job that stops."""
        alarm = self._peers.gather(self.ledger.open_alarm)[0] if self.stops else None
        if alarm is not None and step > alarm["safe_through"]:
            raise RunError(
                f"the job goes on after step {step}, but since the alarm in step {alarm['step']} "
                f"nothing after step {alarm['safe_through']} is safe. Load guard.resume()"
            )
        known = any(checkpoint.step == step for checkpoint in self.ledger.checkpoints)
        with self.warning_of_errors():
            self.ledger.start(step)
        if not known:
            # Nothing is known against the state that the user brought.
            self.ledger.last_clean = dict.fromkeys((row[0] for row in self._settings.checks), step)

    def log_scores(self, record: StepRecord, checks: Mapping[str, CheckInfo]) -> None:
        with self.warning_of_errors():
            # One try, so that a file that cannot be used costs no time in later steps.
            path, self._scores_path = self._scores_path, None
            if path is not None and checks:
                toml = checks_toml(checks)
                self._scores = ScoreLog(path, checks.values(), toml, ranks=self._peers.size)
            if self._scores is not None:
                self._scores.add(record.step, record.scores)

    def record(self, record: StepRecord, own: list[int], checks: Mapping[str, CheckInfo]) -> None:
        """Collective where an alarm stops the job."""
        alarms = [self._reconsidered(alarm) for alarm in record.alarms]
        stop = next((alarm for alarm in alarms if not alarm.cleared), None)
        if stop is None:
            self.ledger.last_clean.update(dict.fromkeys(record.scores, record.step))
        if self._leads:
            if self.stops and (hindsight := self._hindsight.add(record.step, own)):
                say(hindsight)
            for alarm in alarms:
                self._publish(alarm)
        if stop is not None and self.stops:
            safe = self._stop(stop, checks) if self._leads else None
            # torchrun ends every rank when the first exits, so none may until rank 0 is done.
            raise Stopped(*self._peers.gather((stop, safe))[0])

    def close(self) -> None:
        scores, self._scores = self._scores, None
        if scores is not None:
            with self.warning_of_errors():
                scores.close()

    @contextlib.contextmanager
    def warning_of_errors(self) -> Iterator[None]:
        """For files whose loss must not cost the job, nor keep the next from being written."""
        try:
            yield
        except (InputError, RunError, OSError) as error:
            self._warn(str(error))

    def _warn(self, problem: str) -> None:
        if problem not in self._warned and len(self._warned) < 100:
            self._warned.add(problem)
            say(f"warning: {problem}")

    def _reconsidered(self, alarm: Alarm) -> Alarm:
        """Or a defect in software would cost one node after another."""
        if not self.ledger.follows_the_work(alarm, self._devices_of(alarm)):
            return alarm
        reason = (
            "another device was blamed for this rank's same step, so the fault follows the work"
        )
        return dataclasses.replace(alarm, ranks=[], nodes=[], reason=reason)

    def _devices_of(self, alarm: Alarm) -> list[str]:
        return [self._places[rank].device for rank in alarm.ranks]

    def _publish(self, alarm: Alarm) -> None:
        self._printed[alarm.check] += 1
        count = self._printed[alarm.check]
        # A lasting fault raises an alarm in every step of a job that does not stop.
        if count <= 10 or count.bit_count() == 1 or (self.stops and not alarm.cleared):
            lines = [f"step {alarm.step}: {alarm.check}: {alarm.evidence}"]
            lines += [f"  suspect: {self._name(rank)}" for rank in alarm.ranks]
            verdict = "cleared" if alarm.cleared else "why" if alarm.ranks else "nobody is blamed"
            lines.append(f"  {verdict}: {alarm.reason}")
            say("\n".join(lines) + (f"\n  this is its alarm number {count}" if count > 10 else ""))
        if self._responder is not None:
            for problem in self._responder.publish(alarm, [self._suspect(r) for r in alarm.ranks]):
                self._warn(problem)

    def _name(self, rank: int) -> str:
        place = self._places[rank]
        return f"rank {rank}, device {place.device}, node {place.node or place.host}"

    def _suspect(self, rank: int) -> tuple[int, int, str, str]:
        place = self._places[rank]
        machines = list(dict.fromkeys((each.host, each.node) for each in self._places))
        # As when a launcher hands one RINGFAULT_NODE_NAME to all its processes.
        ambiguous = any(node == place.node and host != place.host for host, node in machines)
        return rank, machines.index(place[:2]), "" if ambiguous else place.node, place.device

    def _stop(self, alarm: Alarm, checks: Mapping[str, CheckInfo]) -> Checkpoint | None:
        # A device that was caught by one check may have done earlier what only an audit sees.
        audits = [check for check in ("replay", "fingerprint") if check in checks and alarm.ranks]
        clean = min(self.ledger.last_clean.get(check, 0) for check in (alarm.check, *audits))
        further = ledger.FURTHER_INTERVALS if alarm.ranks and self._settings.walks_back else 0
        safe = self.ledger.newest(clean, further)
        with self.warning_of_errors():
            safe_through = safe.step if safe and further else clean
            self.ledger.add_alarm(alarm, self._devices_of(alarm), safe_through)
        with self.warning_of_errors():
            for place in (self._places[rank] for rank in alarm.ranks):
                where = {"device": place.device, "node": place.node or place.host}
                path = ledger.suspects_file(self._folder)
                ledger.append(path, "suspect", **where, step=alarm.step, check=alarm.check)
        with self.warning_of_errors():
            self._hindsight.save(safe.step if safe else 0)
        which = f"{safe.path} (step {safe.step})" if safe else "no registered checkpoint"
        say(f"the checks were last clean in step {clean}; {which} is safe to resume from")
        self.close()
        with self.warning_of_errors():
            needed: list[Path] = [self._folder, *([safe.path] if safe else [])]
            for line in self._responder.take_out(needed) if self._responder else ():
                say(line)
        clear_way_for_restart()
        return safe
