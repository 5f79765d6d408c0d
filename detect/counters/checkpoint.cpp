#include <fmt/core.h>

#include "ringfault/detect/check_table.hpp"
#include "ringfault/train/state/checkpoint_file.hpp"

namespace ringfault {
namespace {

// Reads each checkpoint back as it is written, as a load would, and reports in the next step in
// which it is due. The score is the number that do not hold what the device held.
class CheckpointCheck final : public Check, private Tap {
 public:
  explicit CheckpointCheck(Trainer& trainer) : trainer_(trainer) {}

  Tap* tap() override { return this; }

  std::optional<Inspection> inspect(Stage stage, Step /*step*/) override {
    if (stage != Stage::own_gradient || !std::exchange(has_read_, false)) return std::nullopt;
    trainer_.transport().broadcast_list(wrong_, Transport::kLeader);
    const std::vector<Step> wrong = std::exchange(wrong_, {});
    if (wrong.empty()) return Inspection{};
    return Inspection{
        static_cast<double>(wrong.size()),
        Finding{"mismatch",
                fmt::format("checkpoint {} does not hold what the device held", wrong.front()),
                {},
                {{}, "the writer or the storage may have done it"}}};
  }

 private:
  using Tap::inspect;

  void checkpoint(Step /*step*/, Next next) override {
    next();
    has_read_ = true;
  }

  void stored(Step step, const File& file) override {
    try {
      verify_checkpoint(file, trainer_.plan(), step);
    } catch (const DamagedFile&) {
      wrong_.push_back(step);
    }
  }

  Trainer& trainer_;
  bool has_read_ = false;
  std::vector<Step> wrong_;
};

}  // namespace

CheckRecipe read_checkpoint_check(const Table& /*settings*/) {
  return {[](Trainer& trainer) { return std::make_unique<CheckpointCheck>(trainer); }};
}

}  // namespace ringfault
