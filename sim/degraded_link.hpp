#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "ringfault/net/link/error_model.hpp"
#include "ringfault/sim/busy_spells.hpp"
#include "ringfault/sim/topology.hpp"

namespace ringfault::sim {

// Where an entry's frames are lost, or its stalls come from. Only the line leaves FEC and CRC
// errors.
enum class Culprit : std::uint8_t { line, fabric, host };

// One entry of [[links]]. Its times are on the *undisturbed clock*: the steps before, times a clean
// step. So what a link does in a step does not depend on what happened earlier.
class Degradation {
 public:
  struct Errors {
    link::ErrorProfile profile;
    double losses_per_byte = 0;
    double loss_bytes = 0;
  };

  Degradation(const Table& entry, link::Line line, const BusySpells& busy,
              std::vector<std::string>& notes);

  std::string description() const;
  // Null if it has only stalls.
  const Errors* errors_at(Duration time, Duration clean_step) const;

  Duration start;
  // Of being bad in each episode, which is a step unless given.
  double probability = 1;
  std::optional<Duration> episode;
  // The link stops for `stall`, once in every `every`.
  Duration stall{0}, every{0};
  Culprit culprit = Culprit::line;
  // With these, it is bad only in busy steps.
  std::optional<BusySpells> only_when;

 private:
  void read_drops(const Table& entry);

  double drop_ratio_ = 0;
  link::Line line_;
  std::shared_ptr<const link::ErrorModel> model_;
  std::optional<Duration> doubling_time_;
  Step doubling_steps_ = 0;
  // By the scale's logarithm, in small steps. A burst model's takes milliseconds.
  mutable std::map<int, Errors> known_;
};

struct DegradedLink {
  // Whether it has started, and is in a bad episode.
  bool is_bad(Step step, Duration clean_step) const;
  RandomStream stream(Purpose purpose) const { return {seed, purpose, identity}; }

  // Ports.
  Rank from = 0, to = 0;
  std::shared_ptr<const Degradation> degradation;
  std::uint64_t seed = 0, identity = 0;
};

std::vector<DegradedLink> read_links(const Table& root, const Topology& topology,
                                     const BusySpells& busy, std::uint64_t seed,
                                     std::vector<std::string>& notes);

}  // namespace ringfault::sim
