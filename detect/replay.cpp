#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/recompute.hpp"

namespace ringfault {
namespace {

// Computes every micro-batch again on the next node, and compares the gradients' fingerprints.
// The score is the number of micro-batches that differ.
class ReplayCheck final : public Check {
 public:
  explicit ReplayCheck(Trainer& trainer)
      : trainer_(trainer), repeats_(trainer.placement().ranks()) {}

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    if (stage != Stage::own_gradient) return std::nullopt;
    const Placement& placement = trainer_.placement();
    const std::vector<Summary>& own = trainer_.own_gradients();
    trainer_.recompute(
        step, 1, [](Rank /*rank*/) { return true; }, repeats_);

    std::vector<Audit> disputed;
    std::vector<Rank> owners;
    for (Rank rank = 0; rank < placement.ranks(); ++rank) {
      if (own[rank].fingerprint == repeats_[rank].fingerprint) continue;
      disputed.push_back(
          open_audit(placement, rank, own[rank].fingerprint, repeats_[rank].fingerprint));
      owners.push_back(rank);
    }
    if (disputed.empty()) return Inspection{};

    const auto ask =
        ask_through(trainer_, step, [](const Summary& gradient) { return gradient.fingerprint; });
    return Inspection{
        static_cast<double>(owners.size()),
        Finding{.kind = "mismatch",
                .evidence = fmt::format(
                    "the work of {} gives another gradient {}", numbered("rank", owners),
                    placement.nodes() > 1 ? "on the next node" : "when repeated"),
                .blame = blame_by_majority(std::move(disputed), placement, ask)}};
  }

 private:
  Trainer& trainer_;
  std::vector<Summary> repeats_;
};

}  // namespace

MakeCheck read_replay_check(const Table& /*settings*/) {
  return [](Trainer& trainer) { return std::make_unique<ReplayCheck>(trainer); };
}

}  // namespace ringfault
