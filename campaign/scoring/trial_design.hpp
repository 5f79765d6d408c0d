#pragma once

#include <map>
#include <string>
#include <vector>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/scenario/table.hpp"
#include "ringfault/results/campaign_records.hpp"

namespace ringfault {

// What a campaign needs to know of the training that it strikes, be that ours or PyTorch's.
struct TrialSpace {
  struct Place {
    std::string name;
    // Of its stored type.
    std::int64_t bits = 32;
    // Which of a module's operations, as the fault's key of this name has it. It can be empty.
    std::string during;
  };

  std::uint64_t seed = 1;
  int ranks = 1;
  Step steps = 1;
  // By the name of each site that can be struck.
  std::map<std::string, std::vector<Place>> places;
  Step usual_cost_steps = 10;
  bool can_score_first_firings = false;
};

// The [campaign] table, and the trials that follow from it.
class TrialDesign {
 public:
  static TrialDesign read(const Table& root, TrialSpace space);
  // Only the sites of the [campaign] table, which must be among `possible`.
  static std::vector<std::string> read_sites(const Table& table, bool first_firing,
                                             const std::vector<std::string>& possible);

  // Trial `number` before it has run. `try_fault` throws an InputError if its fault cannot be had.
  CampaignRecord draw(std::int64_t number,
                      FunctionRef<void(const CampaignRecord&)> try_fault) const;
  Step step_of(std::int64_t number) const;

  // Fault-free runs of `train.steps` steps, each on a seed of its own; the last may be shorter.
  std::int64_t clean_runs() const { return (clean_steps + space.steps - 1) / space.steps; }
  std::uint64_t clean_seed(std::int64_t number) const;
  Step clean_length(std::int64_t number) const;

  TrialSpace space;
  // Whether each trial is a fault's first firing, and is scored by what the checks say in that
  // step.
  bool first_firing = false;
  std::int64_t trials = 0;
  Step horizon = 0, clean_steps = 0;
  // Pairs of steps that time each check.
  Step cost_steps = 0;
  // One trial in this many is run again on another device.
  std::int64_t repeat_every = 0;

  // A value that is listed twice is drawn twice as often.
  std::vector<std::string> sites, kinds, lifetimes, tensors, layers;
  std::vector<std::int64_t> bits, strides;
  // Of a strided fault; 0 for all that there are.
  std::int64_t count = 0;
  double probability = 0;

 private:
  void read_lists(const Table& table);
  std::int64_t cell_of(std::int64_t number) const;
  std::vector<TrialSpace::Place> named_at(const std::string& site) const;
  // Those that have one of the bits.
  std::vector<TrialSpace::Place> tensors_at(const std::string& site) const;
  std::vector<std::int64_t> bits_of(const TrialSpace::Place& place) const;
};

}  // namespace ringfault
