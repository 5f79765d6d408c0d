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
  double slowdown = 0;
  // Only for one fitted to the steps. The other kind is modelled from the drops.
  std::optional<Interval> interval;
};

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

enum class Cause : std::uint8_t { unknown, none, link, host, congestion, traffic, compute };
const char* name_of(Cause cause);

// A reason for slow steps that is not a link.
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
};

enum class RunRole : std::uint8_t { main, one_node, remapped };

// A lasting change in the step time.
struct Shift {
  std::optional<std::int64_t> step;
  double before = 0, after = 0;
  // On the run's clock.
  std::optional<double> time;
};

struct RunSummary {
  const readers::Run* run = nullptr;
  RunRole role = RunRole::main;
  // These leave out a slow first step.
  std::int64_t timed_steps = 0;
  std::optional<double> median, mean, p99;
  std::optional<Shift> shift;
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
  // The likeliest first.
  std::vector<OtherCause> other_causes;
  Cause cause = Cause::unknown;
  // Of the suspects together, if several have a cost.
  std::optional<Cost> total_cost;
  // No file was left unread, in whole or in part.
  bool read_all = true;
  // Those whose rates could be laid beside the steps.
  int ports_beside_steps = 0;
  // The counters cover the time on both sides of a lasting shift.
  bool shift_was_watched = false;
  std::string answer;
  std::vector<std::string> comparisons, next_steps, notes;
};

}  // namespace ringfault::doctor
