#include "ringfault/inject/defect.hpp"
#include "ringfault/inject/elements.hpp"

namespace ringfault {
namespace {

// The elements are left as they were before the all-reduce or the update, and for the latter so is
// their optimizer state.
class SkipElements final : public Defect {
 public:
  explicit SkipElements(Site site) : site_(site) {}

  std::string action() const override { return "skips the writing of"; }
  bool has_targets() const override { return true; }

  void before(const DefectCall& call) const override {
    call.kept.values.clear();
    for_each_tensor(call, [&](int target, Tensor tensor, bool /*is_state*/) {
      call.kept.values.push_back(read_elements(call.device, tensor, call.targets[target].elements));
    });
  }

  void after(const DefectCall& call) const override {
    auto old = call.kept.values.begin();
    for_each_tensor(call, [&](int target, Tensor tensor, bool is_state) {
      write_elements(call.device, tensor, call.targets[target].elements, *old++,
                     [&](const ElementChange& change) {
                       if (!is_state) call.log(target, change);
                     });
    });
  }

 private:
  void for_each_tensor(const DefectCall& call, FunctionRef<void(int, Tensor, bool)> action) const {
    for (int i = 0; call.fires && i < std::ssize(call.targets); ++i) {
      const Target& target = call.targets[i];
      action(i, call.locate(target), false);
      for (std::size_t s = 1; site_ == Site::update && s < call.replica->states.size(); ++s)
        action(i, target.in(call.replica->states[s]), true);
    }
  }

  Site site_;
};

class SkipClipping final : public Defect {
 public:
  const char* quantity() const override { return "the factor"; }
  std::string action() const override { return "skips"; }

  void before(const DefectCall& call) const override {
    if (!call.fires) return;
    const auto gradient = call.device.read<Summary>(call.replica->gradient_summary());
    const ClipFactors clip = clip_factors(gradient.sum_of_squares, call.config.optimizer.clip_norm);
    // That of the largest element.
    const double limit = call.config.optimizer.clip_value;
    const float by_value = limit > 0 ? static_cast<float>(limit / gradient.largest_magnitude) : 1;
    call.log(0,
             {DefectCall::kNoElement, canonical(std::min(clip.coarse * clip.fine, by_value)), 1});
  }

  void run_update(const DefectCall& /*call*/, const op::Update& update,
                  RunUpdate next) const override {
    op::Update unclipped = update;
    unclipped.clip_norm = unclipped.clip_value = 0;
    next(unclipped);
  }
};

class SkipRowChoice final : public Defect {
 public:
  const char* quantity() const override { return "the rows"; }
  std::string action() const override { return "skips"; }

  void run_update(const DefectCall& call, const op::Update& update, RunUpdate next) const override {
    if (update.rows.empty()) return next(update);
    const std::int64_t all_rows = update.weights.count / update.row_width;
    call.log(0, {DefectCall::kNoElement, static_cast<float>(update.rows.count),
                 static_cast<float>(all_rows)});
    op::Update dense = update;
    dense.rows = {};
    next(dense);
  }
};

}  // namespace

std::shared_ptr<const Defect> read_skip(const DefectContext& context) {
  if (context.site == Site::clip) return std::make_shared<SkipClipping>();
  if (context.site != Site::rows) return std::make_shared<SkipElements>(context.site);
  if (context.config.shape.tied)
    context.fault.fail("site", "needs model.tied = false, since only then are rows chosen");
  return std::make_shared<SkipRowChoice>();
}

}  // namespace ringfault
