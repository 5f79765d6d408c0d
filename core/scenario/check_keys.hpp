#pragma once

#include <string_view>

#include "ringfault/core/ids.hpp"
#include "ringfault/core/scenario/table.hpp"

// The keys of [checks] and their defaults, for the trainer, the simulator and the plug-in.
namespace ringfault {

// A check raises an alarm exactly when its score is above this.
struct Limit {
  // A healthy score is 0; or is at most 1, by a bound on rounding; or has a tail.
  enum class Kind : std::uint8_t { exact, bound, statistical };

  double threshold = 0;
  Kind kind = Kind::exact;
  // The scenario's name for it.
  std::string key = "threshold";
};

// The check's `every`, or nothing if it does not run. Without [checks], the usual three do.
std::optional<Step> read_interval(const Table& root, std::string_view check);

// Of `reduce`, `matmul` and `moments`, whose scores are shares of a bound.
Limit read_bound(const Table& table);

struct AuditOptions {
  // Reads `tolerance` and `third_opinion`.
  static AuditOptions read(const Table& settings, AuditOptions usual);
  // As that of `replay`.
  Limit limit() const;

  // Of Sketch::distance_to. At 0 the bits must agree.
  double tolerance = 0;
  // With one or two nodes.
  bool ask_cpu = false;
};

// For an alarm from a statistical check, whose cause is gross if it is the GPU's.
inline constexpr AuditOptions kConfirmingAudit{1e-4, true};

struct SealSettings {
  static SealSettings read(const Table& table);

  bool weights = true, optimizer = true, gradients = true;
};

struct SpikeSettings {
  enum class Against : std::uint8_t { both, history, peers, first_steps };

  // `check` is "norm", "loss" or "megatron".
  static SpikeSettings read(std::string_view check, const Table& table);
  Limit limit() const { return {threshold, Limit::Kind::statistical}; }

  bool norm = false, loss = false;
  Against against = Against::both;
  std::size_t window = 0;
  double threshold = 0;
  AuditOptions audit;
  bool reduced = false;
};

struct UpdateSettings {
  static UpdateSettings read(const Table& table);
  Limit limit() const { return {threshold, Limit::Kind::statistical}; }

  double threshold = 0;
  std::size_t window = 0;
};

}  // namespace ringfault
