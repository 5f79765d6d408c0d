#pragma once

#include <memory>
#include <vector>

#include "ringfault/inject/defect.hpp"
#include "ringfault/inject/link_fault.hpp"
#include "ringfault/inject/target.hpp"
#include "ringfault/inject/trigger.hpp"

namespace ringfault {

// A hardware fault lives in a GPU, whatever that computes. A software fault lives in a rank's
// work, wherever that is computed, and an audit repeats it. A race lives there too, but draws anew
// each time that the work is computed.
enum class Scope : std::uint8_t { hardware, software, race };

// A fault's streams follow from where and when it strikes, and not from its place in the list, so
// that adding or removing another leaves its draws alone.
class FaultStreams {
 public:
  FaultStreams(const Table& table, std::uint64_t seed, Site site, Rank rank, Step start)
      : seed_(seed),
        identity_(RandomStream(seed, Purpose::fault_identity)
                      .bits({start, rank, static_cast<std::int64_t>(site)}) +
                  table.integer("stream", 0, {})) {}

  RandomStream operator()(Purpose purpose) const { return {seed_, purpose, identity_}; }

 private:
  std::uint64_t seed_, identity_;
};

// One entry of [[faults]], on one of its ranks.
struct Fault {
  Rank rank;
  // The GPU that holds `rank` at the start.
  Gpu gpu;
  Scope scope;
  // The first of `targets`. Without any, it has only the site.
  Target target;
  // Null for a defect, and for a link with an error rate.
  std::shared_ptr<const Corruption> corruption;
  Trigger trigger;
  // Elements past this many are counted, but not listed.
  std::int64_t log_limit;
  std::optional<LinkFault> link;

  std::shared_ptr<const Defect> defect;
  // All of them, if a pattern names the tensors.
  std::optional<std::vector<Target>> target_set;
  // Its place in [[faults]] and [[links]] together.
  int entry = 0;

  std::span<const Target> targets() const {
    if (target_set) return *target_set;
    return {&target, target.name.empty() ? 0U : 1U};
  }
  // That of an injection.
  const Target& target_at(int place) const { return target_set ? target_set->at(place) : target; }
  // As `above` can make it.
  bool strikes_nothing() const { return target_set && target_set->empty(); }
};

inline constexpr std::size_t kMostFaults = 1000;

// Reads a fault's `rank` or `ranks`, in a job of that many ranks. The result is sorted.
std::vector<Rank> read_ranks(const Table& fault, int ranks);

// Reads [[faults]], then [[links]], and the [network] that they need.
std::vector<Fault> read_faults(const Table& root, const TrainingConfig& config,
                               std::vector<std::string>* notes = nullptr);

}  // namespace ringfault
