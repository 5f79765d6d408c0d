#pragma once

#include <optional>
#include <vector>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/inject/link_fault.hpp"
#include "ringfault/inject/site.hpp"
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

// The part of an entry of [[faults]] that is the same for any model: where the fault lives, and
// when it fires. The built-in trainer and the PyTorch injector each add the tensors and the kind.
struct FaultSpec {
  // What the fault needs to know of its scenario.
  struct Context {
    std::uint64_t seed;
    int ranks;
    // Only a fault at the site `link` uses these two.
    const link::Network& network;
    std::vector<std::string>& notes;
  };
  // What the fault's `kind` means for its other keys.
  struct KindTraits {
    bool strikes_whole_tensors = false;
    // Whether the fault belongs to the whole ring, and to no single rank.
    bool is_collective = false;
  };
  // Reads the keys that depend on the model. The spec has no `scope` or `log_limit` yet.
  using ReadEffect = FunctionRef<KindTraits(const FaultSpec&)>;

  // Returns the fault on the first rank that it names. Keys are read in the order that they have in
  // the resolved scenario, so `read_effect` is called in the middle. It is not called for a link
  // with an error rate.
  static FaultSpec read(const Table& table, const Context& job, ReadEffect read_effect);

  Site site;
  Rank rank;
  FaultStreams streams;
  Trigger trigger;
  std::optional<LinkFault> link;
  Scope scope = Scope::hardware;
  // True for a race that names no rank, which is in the work of all ranks.
  bool in_every_rank = false;
  // Elements past this many are counted, but not listed.
  std::int64_t log_limit = 1;
};

inline constexpr std::size_t kMostFaults = 1000;

// Reads a fault's `rank` or `ranks`, in a job of that many ranks. The result is sorted.
std::vector<Rank> read_ranks(const Table& fault, int ranks);

}  // namespace ringfault
