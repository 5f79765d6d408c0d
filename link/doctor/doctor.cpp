#include "ringfault/link/doctor/doctor.hpp"

#include <tuple>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

// What slows the job comes before what only might, and errors that go on before old totals.
auto gravity_of(const PortDiagnosis& port, const Settings& settings) {
  const double cost = port.cost ? port.cost->slowdown : 0;
  const readers::Count* losses = loss_count(*port.port);
  const double lately = losses != nullptr && losses->growth ? losses->growth->increase : 0;
  return std::tuple(cost >= settings.steps.least_cost ? cost : 0, lately,
                    losses != nullptr ? amount_of(*losses).value_or(0) : 0,
                    std::ranges::count(port.findings, Verdict::bad, &Finding::level),
                    port.pre_fec_ber.value_or(port.least_pre_fec_ber.value_or(0)));
}

void rank_suspects(const Settings& settings, Diagnosis& diagnosis) {
  for (std::size_t i = 0; i < diagnosis.ports.size(); ++i) {
    const PortDiagnosis& port = diagnosis.ports[i];
    if (port.verdict == Verdict::bad || (port.effect && port.effect->significant))
      diagnosis.suspects.push_back(i);
  }
  std::ranges::stable_sort(diagnosis.suspects, std::greater(),
                           [&](std::size_t i) { return gravity_of(diagnosis.ports[i], settings); });
}

void withhold_clean(const readers::Evidence& evidence, PortDiagnosis& port) {
  for (const readers::UnreadFile& file : evidence.unread) {
    if (std::ranges::count(port.port->files, file.name) == 0) continue;
    port.read_in_part = true;
    if (port.verdict == Verdict::clean) port.verdict = Verdict::unknown;
    port.notes.push_back(file.name + " was read only in part");
  }
}

void note_missing_times(const readers::Evidence& evidence, Diagnosis& diagnosis) {
  const auto is_timed = [](const RunSummary& run) { return run.timed_steps > 0; };
  if (diagnosis.ports_beside_steps > 0 || evidence.ports.empty() ||
      std::ranges::none_of(diagnosis.runs, is_timed))
    return;
  const auto has_times = [](const readers::Port& port) {
    return std::ranges::any_of(port.counts, [](const readers::Count& count) {
      return count.clock() >= readers::Clock::relative && count.readings.size() > 2;
    });
  };
  const auto on_utc = [](const readers::Run& run) { return run.clock == readers::Clock::utc; };
  std::string why = "the counters are snapshots; 'ringfault link watch' records them over time";
  if (std::ranges::any_of(evidence.ports, has_times)) {
    why = std::ranges::any_of(evidence.runs, on_utc)
              ? "they share too little time; if they should, see --time-zone and --clock-offset"
              : "they share too little time; for a log without dates, give --started";
  }
  diagnosis.notes.push_back("errors were not compared with step times, because " + why);
}

void tell_of_equal_ranks(Diagnosis& diagnosis) {
  const auto is_in_doubt = [](const RunSummary& run) {
    return run.role == RunRole::main && !run.run->rank_times.empty() && !run.ranks_compute_alike;
  };
  if (diagnosis.cause != Cause::link && diagnosis.cause != Cause::compute && diagnosis.read_all &&
      std::ranges::any_of(diagnosis.runs, &RunSummary::ranks_compute_alike) &&
      std::ranges::none_of(diagnosis.runs, is_in_doubt))
    diagnosis.answer += " No rank's compute time stands out.";
}

}  // namespace

const char* name_of(Verdict verdict) {
  constexpr std::array kNames{"unknown", "clean", "watch", "bad"};
  return kNames[static_cast<std::size_t>(verdict)];
}

const char* name_of(Cause cause) {
  constexpr std::array kNames{"unknown",    "none",    "link",    "host",
                              "congestion", "traffic", "compute", "network"};
  return kNames[static_cast<std::size_t>(cause)];
}

const char* name_of(Cost::Basis basis) {
  constexpr std::array kNames{"fitted", "modelled", "lower_bound"};
  return kNames[static_cast<std::size_t>(basis)];
}

std::optional<int> lane_at_fault(const PortDiagnosis& port) {
  for (const Finding& finding : port.findings) {
    if (finding.lane) return finding.lane;
  }
  return std::nullopt;
}

bool transmits_at_fault(const PortDiagnosis& port) {
  return !port.findings.empty() && port.findings.front().transmit;
}

Diagnosis diagnose(const readers::Evidence& evidence, const Settings& settings,
                   const Context& context) {
  Diagnosis diagnosis{.read_all = evidence.unread.empty(), .notes = evidence.notes};
  for (const readers::Port& port : evidence.ports) {
    PortDiagnosis& judged = diagnosis.ports.emplace_back(PortDiagnosis{.port = &port});
    judge_histogram(settings, judged);
    judge_lanes(settings, judged);
    judge_line(settings, judged);
    judge_trend(settings, judged);
    judge_optics(settings, judged);
    judge_drift(settings, context.baseline, judged);
    withhold_clean(evidence, judged);
  }
  for (const readers::Run& run : evidence.runs) {
    const auto role = context.roles.find(run.name);
    diagnosis.runs.push_back(
        summarize_run(run, role != context.roles.end() ? role->second : RunRole::main, settings));
  }
  find_senders(diagnosis);
  const std::optional<Timeline> timeline =
      Timeline::of(evidence, diagnosis.runs, settings.steps.lag);
  attribute_steps(settings, timeline ? &*timeline : nullptr, diagnosis);
  note_missing_times(evidence, diagnosis);
  judge_speeds(settings, diagnosis);
  judge_paths(settings, diagnosis);
  compare_ends(settings, diagnosis);
  rank_suspects(settings, diagnosis);
  find_other_causes(settings, timeline ? &*timeline : nullptr, diagnosis);
  // A job's latest run comes last among its files, and matters most.
  for (auto run = diagnosis.runs.rbegin(); run != diagnosis.runs.rend(); ++run) {
    if (run->role == RunRole::main) judge_ranks(settings, *run, diagnosis);
  }
  place_events(settings, evidence, diagnosis);
  compare_runs(settings, diagnosis);
  for (PortDiagnosis& port : diagnosis.ports)
    std::ranges::stable_sort(port.findings, std::greater(), &Finding::level);
  advise(settings, diagnosis);
  suggest_time_zone(settings, diagnosis);
  tell_of_equal_ranks(diagnosis);
  tell_of_events(diagnosis);
  return diagnosis;
}

}  // namespace ringfault::doctor
