#pragma once

#include "ringfault/link/doctor/doctor.hpp"
#include "ringfault/link/doctor/timeline.hpp"

// The parts of diagnose(), in its order.
namespace ringfault::doctor {

void judge_histogram(const Settings& settings, PortDiagnosis& port);
void judge_lanes(const Settings& settings, PortDiagnosis& port);
// A part of judge_line().
void judge_ber(const Settings& settings, PortDiagnosis& port);
void judge_line(const Settings& settings, PortDiagnosis& port);
void judge_trend(const Settings& settings, PortDiagnosis& port);
void judge_optics(const Settings& settings, PortDiagnosis& port);
void judge_drift(const Settings& settings, const Baseline& baseline, PortDiagnosis& port);

RunSummary summarize_run(const readers::Run& run, RunRole role, const Settings& settings);
void find_senders(Diagnosis& diagnosis);
// Fills in each port's effect and cost.
void attribute_steps(const Settings& settings, const Timeline* timeline, Diagnosis& diagnosis);
void judge_speeds(const Settings& settings, Diagnosis& diagnosis);
void judge_paths(const Settings& settings, Diagnosis& diagnosis);
void compare_ends(const Settings& settings, Diagnosis& diagnosis);
void find_other_causes(const Settings& settings, const Timeline* timeline, Diagnosis& diagnosis);
// Finds a run's slow ranks, from each rank's own times.
void judge_ranks(const Settings& settings, RunSummary& run, Diagnosis& diagnosis);
// A part of judge_ranks(), for a job of that many ranks.
void judge_waiting(const Settings& settings, std::size_t ranks, RunSummary& run,
                   Diagnosis& diagnosis);
void place_events(const Settings& settings, const readers::Evidence& evidence,
                  Diagnosis& diagnosis);
void compare_runs(const Settings& settings, Diagnosis& diagnosis);
// The cause, the answer and the next steps.
void advise(const Settings& settings, Diagnosis& diagnosis);
// Adds to those, where nothing follows the steps until they are moved by whole or half hours.
void suggest_time_zone(const Settings& settings, Diagnosis& diagnosis);
// Adds to those as well. Events change no verdict.
void tell_of_events(Diagnosis& diagnosis);

}  // namespace ringfault::doctor
