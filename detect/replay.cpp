#include <fmt/core.h>

#include <numeric>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/auditor.hpp"
#include "ringfault/detect/check_table.hpp"

namespace ringfault {
namespace {

// Computes every micro-batch again on the next node, and compares the gradients.
class ReplayCheck final : public Check {
 public:
  ReplayCheck(Trainer& trainer, Auditor::Options options)
      : nodes_(trainer.placement().nodes()),
        auditor_(trainer, options),
        everyone_(trainer.placement().ranks()) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
  }

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    if (stage != Stage::own_gradient) return std::nullopt;
    Auditor::Outcome outcome = auditor_.audit(step, everyone_);
    if (outcome.disputed.empty()) return Inspection{outcome.score};
    return Inspection{outcome.score, Finding{.kind = "mismatch",
                                             .evidence = fmt::format(
                                                 "the work of {} gives another gradient {}",
                                                 numbered("rank", outcome.disputed),
                                                 nodes_ > 1 ? "on the next node" : "when repeated"),
                                             .blame = std::move(outcome.blame)}};
  }

 private:
  int nodes_;
  Auditor auditor_;
  std::vector<Rank> everyone_;
};

}  // namespace

CheckRecipe read_replay_check(const Table& settings) {
  const auto options = Auditor::Options::read(settings, {});
  return {[options](Trainer& trainer) { return std::make_unique<ReplayCheck>(trainer, options); },
          {options.tolerance, options.tolerance > 0 ? Limit::Kind::statistical : Limit::Kind::exact,
           "tolerance"}};
}

}  // namespace ringfault
