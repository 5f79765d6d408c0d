#include "ringfault/detect/auditor.hpp"
#include "ringfault/detect/check_table.hpp"

namespace ringfault {
namespace {

// Computes every micro-batch again on the next node, and compares the gradients.
class ReplayCheck final : public Check {
 public:
  ReplayCheck(Trainer& trainer, AuditOptions options) : auditor_(trainer, options) {}

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    if (stage != Stage::own_gradient) return std::nullopt;
    return auditor_.replay(step);
  }

 private:
  Auditor auditor_;
};

}  // namespace

CheckRecipe read_replay_check(const Table& settings) {
  const auto options = AuditOptions::read(settings, {});
  return {[options](Trainer& trainer) { return std::make_unique<ReplayCheck>(trainer, options); },
          options.limit()};
}

}  // namespace ringfault
