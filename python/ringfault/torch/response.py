"""What a job does about its records: scores and alarms go out, and an alarm stops it."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ringfault._native import InputError, RunError
from ringfault._native import guard as native
from ringfault.torch import event_log
from ringfault.torch.checks.own_pass.failed_products import burn_in_command
from ringfault.torch.checks.peers import Peers, clear_way_for_restart
from ringfault.torch.devices import Place
from ringfault.torch.gradient_log import Comparison, GradientLog
from ringfault.torch.records import Alarm, CheckInfo, Checkpoint, StepRecord, Stopped, say
from ringfault.torch.rollback import Choice, Rollback
from ringfault.torch.score_log import ScoreLog
from ringfault.torch.suspects import Suspects

# A race that keeps the job from getting any further in this many tries ends it all the same.
_MOST_TRIES_OF_A_RACE = 100
_MOST_NAMED = 8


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
        self.event_log = event_log.EventLog(self._folder, writes=self._leads)
        self._suspects = Suspects(self._folder, self.event_log, places)
        self._gradient_log = GradientLog(self._folder, settings.max_rollback + 1)
        self.rollback = Rollback(settings, self.event_log, peers.size)
        # The last step that can be compared with the stopped run's, while that comparison lasts.
        self._compares_through: int | None = None
        self._responder: native.Responder | None = None
        self._scores: ScoreLog | None = None
        usual = self._folder / "scores.h5" if observes else None
        self._scores_path = (settings.scores or usual) if self._leads else None
        self._scored_checks: Mapping[str, CheckInfo] = {}
        # The checks whose alarms have shown on several devices.
        self.checks_of_a_race: set[str] = set()
        # For a guard that has its step's number from the optimizer.
        self.count_skipped: Callable[[], int | None] = lambda: None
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
        races = {each["check"] for each in self.event_log.blames if not each["ranks"]}
        refusal, self.checks_of_a_race = self._peers.from_first((refusal, races))
        if refusal and not self._observes:
            raise refusal
        if refusal:
            self.note(f"warning: {refusal}")

    def _open(self, execute: bool, injected: bool) -> None:
        self.event_log.load()
        self._responder = native.Responder(self._settings, execute, injected)
        if self.stops:
            # Now, and not at the alarm, is the time to find that it cannot be written.
            self._folder.mkdir(parents=True, exist_ok=True)
            self.event_log.path.touch()
            if len({place.host for place in self._places}) > 1:
                self._warn_unless_shared()
        self._suspects.refuse_listed_devices()
        if self.event_log.open_alarm is None or not self.stops:
            return
        if self.event_log.alarms_of_a_race > _MOST_TRIES_OF_A_RACE:
            raise RunError(
                f"{self.event_log.path}: a race in software has kept the job from getting any "
                f"further in {_MOST_TRIES_OF_A_RACE} tries"
            )
        if self.event_log.alarms_without_blame > self._settings.max_retries:
            raise RunError(
                f"{self.event_log.path}: {self.event_log.alarms_without_blame} alarms have blamed "
                "nobody while the job got no further, and recovery.max_retries is "
                f"{self._settings.max_retries}"
            )

    def _warn_unless_shared(self) -> None:
        if not native.is_on_shared_storage(self._folder):
            self.note(f"warning: {self._folder} seems to be this machine's own, so a restart on "
                      "another would know neither checkpoints nor suspects")  # fmt: skip

    def note(self, text: str) -> None:
        if self._leads:
            say(text)

    def adapt_to(self, sharded_state: bool, data_parallel: int) -> None:
        self.rollback.sharded_state, self._suspects.places = sharded_state, data_parallel

    def step_after_updates(self, updates: int, is_uncounted: bool) -> int:
        """Collective. The steps that are done, if only the optimizer's count of them is known."""
        alarm = self._peers.from_first(self.event_log.open_alarm)
        if alarm is not None and is_uncounted and self.stops:
            self.note(
                "warning: the optimizer does not count its steps, so nothing tells whether the "
                f"job has resumed from a safe state. None after step {alarm['safe_through']} is"
            )
        # A GradScaler's skipped updates are steps too.
        return updates + alarm.get("skipped", 0) if alarm is not None and updates else updates

    def start(self, step: int) -> None:
        """Collective in a job that stops."""
        alarm = self._peers.from_first(self.event_log.open_alarm) if self.stops else None
        if alarm is not None and step > alarm["safe_through"]:
            raise RunError(
                f"the job goes on after step {step}, but since the alarm in step {alarm['step']} "
                f"nothing after step {alarm['safe_through']} is safe. Load a checkpoint that is "
                "no newer, as guard.resume() and rf.safe_checkpoint() give"
            )
        known = any(checkpoint.step == step for checkpoint in self.event_log.checkpoints)
        with self.warning_of_errors():
            self.event_log.start(step, self.stops)
        if self.stops:
            with self.warning_of_errors():
                if (stopped := self.event_log.unreviewed) is not None:
                    self._compares_through = self._gradient_log.load(step, stopped["resumed"])
            self._compares_through = self._peers.from_first(self._compares_through)
        if not known:
            # Nothing is known against the state that the user brought.
            self.event_log.last_clean = dict.fromkeys(
                (row[0] for row in self._settings.checks), step
            )

    def add_checkpoint(self, checkpoint: Checkpoint, is_suspect: bool) -> None:
        self.event_log.add_checkpoint(checkpoint, is_suspect)
        if self._leads and self.stops and not is_suspect:
            self.rollback.warn_of_short_retention(checkpoint)

    def log_scores(self, record: StepRecord, checks: Mapping[str, CheckInfo]) -> None:
        with self.warning_of_errors():
            # One try, so that a file that cannot be used costs no time in later steps.
            if self._scores_path is not None and checks != self._scored_checks:
                self.close()
                self._scored_checks = dict(checks)
                toml, ranks = checks_toml(checks), self._peers.size
                self._scores = ScoreLog(self._scores_path, checks.values(), toml, ranks=ranks)
            if self._scores is not None:
                self._scores.add(record.step, record.scores)

    def reconsidered(self, alarms: list[Alarm]) -> list[Alarm]:
        """Collective. Without this, a defect in software would cost one node after another."""
        if not (
            self.stops
            and any(alarm.ranks or (alarm.seen_on and not alarm.cleared) for alarm in alarms)
        ):
            return alarms
        revised = list(map(self._suspects.reconsidered, alarms)) if self._leads else []
        return self._peers.from_first(revised)

    def record(
        self,
        record: StepRecord,
        own: list[int],
        checks: Mapping[str, CheckInfo],
        checked_share: float,
    ) -> None:
        """Collective where an alarm stops the job, and while a restart is being reviewed."""
        stop = next((alarm for alarm in record.alarms if not alarm.cleared), None)
        if stop is None:
            self.event_log.last_clean.update(dict.fromkeys(record.scores, record.step))
        found = self._gradient_log.add(record.step, own) if self._leads and self.stops else None
        for alarm in record.alarms if self._leads else ():
            self._publish(alarm)
        if stop is not None and self.stops:
            choice = self._stop(stop, checks, checked_share) if self._leads else None
            # torchrun ends every rank when the first exits, so none may until rank 0 is done.
            stop, choice = self._peers.from_first((stop, choice))
            assert choice is not None
            raise Stopped(stop, choice.checkpoint, choice.risk)
        if self._compares_through is not None:
            self._review(record.step, found)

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

    def _publish(self, alarm: Alarm) -> None:
        self._printed[alarm.check] += 1
        count = self._printed[alarm.check]
        # A lasting fault raises an alarm in every step of a job that does not stop.
        if count <= 10 or count.bit_count() == 1 or (self.stops and not alarm.cleared):
            lines = [f"step {alarm.step}: {alarm.check}: {alarm.evidence}"]
            lines += [f"  suspect: {self._suspects.name(rank)}" for rank in alarm.ranks]
            lines += [
                f"  seen on: {self._suspects.name(rank)}" for rank in alarm.seen_on[:_MOST_NAMED]
            ]
            verdict = "cleared" if alarm.cleared else "why" if alarm.ranks else "nobody is blamed"
            lines.append(f"  {verdict}: {alarm.reason}")
            if alarm.product and not alarm.cleared:
                device = self._places[alarm.ranks[0]].device if alarm.ranks else ""
                command = burn_in_command(alarm.product, device)
                lines.append(f"  to find the unit, on that node: {command}")
            say("\n".join(lines) + (f"\n  this is its alarm number {count}" if count > 10 else ""))
        if self._responder is not None:
            located = list(map(self._suspects.locate, alarm.ranks))
            for problem in self._responder.publish(alarm, located):
                self._warn(problem)

    def _review(self, step: int, found: Comparison | None) -> None:
        """Collective. Stops the job again if the checkpoint that it resumed from is in doubt."""
        alarm, older = self.event_log.unreviewed, None
        if found is not None and alarm is not None:
            with self.warning_of_errors():
                older = self.rollback.review(alarm, found)
        if older is not None:
            self.close()
            clear_way_for_restart()
        has_ended, older = self._peers.from_first((found is not None, older))
        if has_ended or step >= (self._compares_through or 0):
            self._compares_through = None
        if older is not None:
            evidence = "the checkpoint that the job resumed from may be corrupted"
            reason = "the stopped run went wrong soon after that checkpoint"
            again = Alarm(
                step, "rollback", "corrupted_checkpoint", evidence, [], [], [], reason, False
            )
            raise Stopped(again, older.checkpoint, older.risk)

    def _stop(self, alarm: Alarm, checks: Mapping[str, CheckInfo], checked_share: float) -> Choice:
        with self.warning_of_errors():
            self._withdraw_blame(alarm)
        choice, facts = self.rollback.choose(alarm, checks, checked_share)
        if alarm.seen_on:
            facts["seen_on"] = self._suspects.devices_of(alarm.seen_on[:_MOST_NAMED])
        if (skipped := self.count_skipped()) is not None:
            facts["skipped"] = skipped
        with self.warning_of_errors():
            devices = self._suspects.devices_of(alarm.ranks or alarm.shown_on)
            self.event_log.add_alarm(alarm, devices, choice.step, facts)
        with self.warning_of_errors():
            self._suspects.add(alarm)
        with self.warning_of_errors():
            self._gradient_log.save()
        self.close()
        with self.warning_of_errors():
            self._take_out([self._folder, *([choice.checkpoint.path] if choice.checkpoint else [])])
        clear_way_for_restart()
        return choice

    def _take_out(self, needed: list[Path]) -> None:
        if self._responder is None:
            return
        try:
            for line in self._responder.take_out(needed):
                say(line)
        finally:
            if cordoned := self._responder.cordoned():
                self.event_log.add_cordon(cordoned)

    def _withdraw_blame(self, alarm: Alarm) -> None:
        devices, nodes = self._suspects.withdraw(alarm)
        for device in devices:
            say(f"{device} is no longer a suspect")
        reason = f"{alarm.check} found the same fault on another device in step {alarm.step}"
        for line in self._responder.give_back(nodes, reason) if self._responder else ():
            say(line)
