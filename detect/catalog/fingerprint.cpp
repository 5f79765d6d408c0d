#include "ringfault/detect/catalog/check_definition.hpp"

namespace ringfault {
namespace {

// The score is the number of replicas outside the largest group.
Inspection judge_fingerprints(const CheckInput& input) {
  if (!copies_differ(input.job.placement(), input.measured.weights)) return {};
  const Vote vote = vote_among(input.job.placement(), input.measured.weights);
  const std::vector<std::string> tensors = input.job.differing_weights();
  std::string evidence = "the replicas differ in " + name_tensors(tensors);
  // Through the clipping norm, one tensor's wrong gradient sets all of a replica's tensors apart.
  const std::vector<std::string> sources = input.job.differing_gradients();
  if (!sources.empty() && sources.size() < tensors.size())
    evidence += ", and their reduced gradients only in " + name_tensors(sources);
  return {static_cast<double>(vote.dissenting.size()),
          Finding{"mismatch", evidence, tensors, blame_among_copies(vote)}};
}

void read_fingerprint(const Table& /*table*/, CheckSettings& settings) {
  settings.rules = {
      {Stage::updated_weights, {Measurement::weights_fingerprint}, judge_fingerprints}};
}

}  // namespace

// Compares the fingerprints of the replicas' weights after the update.
CheckDefinition fingerprint_check() {
  return {.name = "fingerprint",
          .sees = "replicas that have come apart",
          .read = read_fingerprint,
          .every = 10,
          .is_default = true,
          .persistence = CheckDefinition::Persistence::lasts};
}

}  // namespace ringfault
