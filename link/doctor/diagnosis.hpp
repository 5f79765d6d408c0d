#pragma once

#include <algorithm>

#include "ringfault/core/statistics.hpp"
#include "ringfault/link/readers/evidence.hpp"

// What the doctor makes of the evidence, which must outlive it.
namespace ringfault::doctor {

// In rising order.
enum class Verdict : std::uint8_t { unknown, clean, watch, bad };
const char* name_of(Verdict verdict);

struct Finding {
  // `unknown` is for what is no fault of the link, such as a host that drops.
  Verdict level = Verdict::unknown;
  std::string_view rule;
  std::string text;
  // From 0.
  std::optional<int> lane;
  // It is about what the port sends. Errors are nearly always seen in what it receives.
  bool transmit = false;
};

// How one of a port's error rates goes with the step time.
struct StepEffect {
  std::string signal;
  double correlation = 0;
  // By how much the steps follow the errors.
  double lag_seconds = 0;
  // A cautious estimate, that allows for all the ports, rates and lags tested.
  double p_value = 1;
  bool traffic_removed = false;
  // It rose for good when the step time did.
  bool rose_at_shift = false;
  bool significant = false;
};

// Mean step time with the errors over that without, less 1.
struct Cost {
  enum class Basis : std::uint8_t {
    fitted,
    // Mostly from an assumed time for each drop.
    modelled,
    // No step shows how long a sound one takes, so the cost may be any amount above `slowdown`.
    lower_bound,
  };

  double slowdown = 0;
  // A lower bound has none, and neither has a modelled cost whose timeouts are unknown.
  std::optional<Interval> interval;
  Basis basis = Basis::fitted;
};
const char* name_of(Cost::Basis basis);

struct PortDiagnosis {
  void add(Finding finding) {
    verdict = std::max(verdict, finding.level);
    findings.push_back(std::move(finding));
  }
  // Something of the line or the module was there to be judged.
  void examined() { verdict = std::max(verdict, Verdict::clean); }
  bool has(std::string_view rule) const {
    return std::ranges::find(findings, rule, &Finding::rule) != findings.end();
  }

  const readers::Port* port = nullptr;
  Verdict verdict = Verdict::unknown;
  // The worst first, once the diagnosis is complete.
  std::vector<Finding> findings;
  // What was passed over, and why.
  std::vector<std::string> notes;

  std::optional<double> pre_fec_ber, modelled_loss_ratio, temperature_c;
  // "mean", "latest" or "lifetime"; empty without a BER.
  std::string_view pre_fec_ber_basis;
  // In its place, where the speed is unknown.
  std::optional<double> least_pre_fec_ber;
  // Whether the BER is above `ber.hurts`, and whether it has been so in any reading.
  bool high_ber = false, high_peak_ber = false;
  // One of its files was read only in part, and the rest may hold its errors.
  bool read_in_part = false;
  std::vector<std::optional<double>> rx_power_dbm;
  std::optional<StepEffect> effect;
  std::optional<Cost> cost;
  // The port whose traffic it receives in the ring; empty if unknown.
  std::string sender;
  // That port, or else the other end of the cable; null if no file has it.
  const readers::Port* sending_port = nullptr;
};

enum class Cause : std::uint8_t {
  unknown,
  none,
  link,
  host,
  congestion,
  traffic,
  compute,
  network
};
const char* name_of(Cause cause);

// A reason for slow steps that is not the link at a known port.
struct OtherCause {
  std::pair<bool, bool> weight() const { return {follows_steps, !is_aside}; }

  Cause cause = Cause::unknown;
  std::string text;
  // It rises and falls with the step time.
  bool follows_steps = false;
  // It rests on one reading, and so may be long past.
  bool is_total = false;
  // It was laid beside the steps, and nothing says that it slows them.
  bool is_aside = false;
  // In place of the usual advice for its cause, if it is not empty.
  std::string next_step;
};

enum class RunRole : std::uint8_t { main, one_node, remapped };

// A lasting change in the step time.
struct Shift {
  std::optional<std::int64_t> step;
  double before = 0, after = 0;
  // On the run's clock.
  std::optional<double> time;
};

// A rank that takes longer than the others, in a stretch of steps or now and then.
struct SlowRank {
  // The rest of a step is the part in which a rank neither computes nor waits.
  enum class Part : std::uint8_t { compute, rest };

  int rank = 0;
  Part part = Part::compute;
  bool pauses = false;
  // Those with the delay, and all of the rank's. A reading is usually one step.
  std::int64_t readings = 0, all_readings = 0;
  std::int64_t first_step = 0, last_step = 0;
  bool from_the_start = false, to_the_end = false;
  // The median delay, that as a share of the others' compute time, and the sum of the delays.
  double extra_seconds = 0, extra_share = 0, lost_seconds = 0;
  // The steps from one pause to the next, if they come regularly.
  std::optional<std::int64_t> period;
  // Whether the others' waiting times show the delay, if they are known.
  std::optional<bool> others_wait;
  std::string device, text;
};

struct RunSummary {
  const readers::Run* run = nullptr;
  RunRole role = RunRole::main;
  // These leave out a slow first step.
  std::int64_t timed_steps = 0;
  std::optional<double> median, mean, p99;
  std::optional<Shift> shift;
  std::vector<SlowRank> slow_ranks;
  // The compute times of all ranks were compared, and none stands out.
  bool ranks_compute_alike = false;
  // The share of the time for which all ranks wait, where no late rank explains it.
  std::optional<double> all_reduce_share;
};

// The events that have the same code, and name the same machines and devices.
struct EventGroup {
  const readers::Event* first = nullptr;
  std::int64_t count = 0;
  std::optional<double> first_time, last_time;
  // The first event came within this step, or else after it, which is then its run's last.
  const readers::Run* run = nullptr;
  const readers::StepRecord* step = nullptr;
  bool within_step = false;
  // The steps slowed for good at about that time.
  bool at_shift = false;
  std::string text;
};

struct Diagnosis {
  bool found_bad_or_down_link() const {
    return std::ranges::any_of(ports, [](const PortDiagnosis& port) {
      return port.verdict == Verdict::bad || port.has("down");
    });
  }

  // As in the evidence.
  std::vector<PortDiagnosis> ports;
  // Into `ports`, the worst first.
  std::vector<std::size_t> suspects;
  std::vector<RunSummary> runs;
  // The earliest first, and those without a date last.
  std::vector<EventGroup> events;
  // The likeliest first.
  std::vector<OtherCause> other_causes;
  Cause cause = Cause::unknown;
  // Of the suspects together, if several have a cost.
  std::optional<Cost> total_cost;
  // No file was left unread, in whole or in part.
  bool read_all = true;
  // Those whose rates could be laid beside the steps.
  int ports_beside_steps = 0;
  // The counters cover the time on both sides of a lasting shift, and no bad port's losses grew.
  bool ports_were_quiet_at_shift = false;
  std::string answer;
  std::vector<std::string> comparisons, next_steps, notes;
};

}  // namespace ringfault::doctor
