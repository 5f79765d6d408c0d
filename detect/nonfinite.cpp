#include <fmt/core.h>

#include <algorithm>

#include "ringfault/detect/auditor.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/recompute.hpp"
#include "ringfault/detect/tensor_search.hpp"

namespace ringfault {
namespace {

constexpr std::uint64_t kFinite = 0;

std::uint64_t finiteness(const Summary& gradient) {
  return gradient.nonfinite() > 0 ? 1 : kFinite;
}

// Counts NaN and Inf in each rank's gradient, before and after the all-reduce. The score is the
// largest count on one rank.
class NonfiniteCheck final : public Check {
 public:
  explicit NonfiniteCheck(Trainer& trainer) : trainer_(trainer) {}

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    if (stage == Stage::updated_weights) return std::nullopt;
    const bool reduced = stage == Stage::reduced_gradient;
    std::vector<Rank> ranks;
    Summary most;
    std::int64_t score = 0;
    for (Rank rank = 0; rank < trainer_.placement().ranks(); ++rank) {
      const Summary& gradient =
          reduced ? trainer_.readings()[rank].gradient : trainer_.own_gradients()[rank];
      if (gradient.nonfinite() > 0) ranks.push_back(rank);
      most.nans = std::max(most.nans, gradient.nans);
      most.infinities = std::max(most.infinities, gradient.infinities);
      score = std::max(score, gradient.nonfinite());
    }
    Inspection inspection{static_cast<double>(score)};
    if (!reduced) found_before_reducing_ = score > 0;
    if (score > 0 && !(reduced && found_before_reducing_)) {
      inspection.finding = describe(most, ranks, reduced);
      inspection.finding->blame = reduced ? blame_copies() : blame_owners(step, ranks);
    }
    return inspection;
  }

 private:
  Finding describe(const Summary& most, const std::vector<Rank>& ranks, bool reduced) {
    const char* kind = most.nans > 0 ? "nan" : "inf";
    const char* name = most.nans > 0 ? "NaN" : "Inf";
    if (most.nans > 0 && most.infinities > 0) {
      kind = "nan+inf";
      name = "NaN and Inf";
    }
    const std::vector<std::string> tensors = find_tensors(
        trainer_,
        [](Replica& replica, const Parameter& parameter) {
          return finiteness(replica.summarize(parameter.in(replica.gradient)));
        },
        [](const auto& by_rank) { return *std::max_element(by_rank.begin(), by_rank.end()) > 0; });
    return {
        kind,
        fmt::format("{} in the gradient of {} on {}, {} the all-reduce", name,
                    name_tensors(tensors), numbered("rank", ranks), reduced ? "after" : "before"),
        tensors};
  }

  // A rank is blamed once two other nodes get a finite gradient from its micro-batch, and cleared
  // if a healthy one does not. A GPU whose own gradient is not finite clears nobody.
  Blame blame_owners(Step step, const std::vector<Rank>& owners) {
    const Placement& placement = trainer_.placement();
    if (const auto blame = blame_if_replicas_differ(trainer_)) return *blame;
    if (placement.nodes() == 1) return {{}, too_few_nodes(placement)};
    const auto finite_ballots = [](const Audit& audit) {
      return std::count_if(audit.ballots.begin(), audit.ballots.end(),
                           [](const Ballot& ballot) { return ballot.value == kFinite; });
    };
    const bool any_healthy = std::ssize(owners) < placement.ranks();
    const auto undecided = [&](const Audit& audit) {
      const Ballot& last = audit.ballots.back();
      if (last.value == kFinite) return finite_ballots(audit) < 2;
      return any_healthy && std::binary_search(owners.begin(), owners.end(), last.rank);
    };
    const auto ask = ask_through(trainer_, step, finiteness);
    const std::vector<std::uint64_t> next = ask(1, owners);
    std::vector<Audit> audits;
    audits.reserve(owners.size());
    for (const Rank owner : owners) audits.push_back(open_audit(placement, owner, 1, next[owner]));
    for (int jury = 2; jury < std::min(kLargestJury, placement.nodes()); ++jury) {
      ask_another_node(audits, undecided, placement, ask);
    }

    Blame blame{{}, "two other nodes get a finite gradient from the same micro-batch"};
    for (const Audit& audit : audits) {
      if (finite_ballots(audit) >= 2) blame.ranks.push_back(audit.owner());
    }
    if (!blame.ranks.empty()) return blame;
    if (std::none_of(audits.begin(), audits.end(), undecided)) {
      return {{},
              "another node reproduces it, which points to the data or the model, not to a GPU"};
    }
    return {{},
            placement.nodes() < 3 ? too_few_nodes(placement)
                                  : "no majority: fewer than two nodes get a finite gradient"};
  }

  // Every rank's own gradient was finite, and all copies of their mean should be alike.
  Blame blame_copies() const {
    std::vector<Ballot> ballots;
    ballots.reserve(trainer_.readings().size());
    for (Rank rank = 0; rank < trainer_.placement().ranks(); ++rank) {
      ballots.push_back({rank, trainer_.placement().node_of(rank),
                         finiteness(trainer_.readings()[rank].gradient)});
    }
    const Vote vote(ballots);
    if (ballots.size() > 1 && vote.unanimous()) {
      return {{}, "every copy has it, as when the sum of finite gradients overflows"};
    }
    if (ballots.size() >= 3 && vote.has_majority() && vote.leading.front().value != kFinite) {
      return {{}, "most copies have it"};
    }
    return blame_among_copies(vote);
  }

  Trainer& trainer_;
  bool found_before_reducing_ = false;
};

}  // namespace

CheckRecipe read_nonfinite_check(const Table& /*settings*/) {
  return {[](Trainer& trainer) { return std::make_unique<NonfiniteCheck>(trainer); }};
}

}  // namespace ringfault
