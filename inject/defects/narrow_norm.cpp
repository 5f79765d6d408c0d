#include "ringfault/inject/defect.hpp"
#include "ringfault/inject/elements.hpp"
#include "ringfault/inject/precision.hpp"

namespace ringfault {
namespace {

// Clips by a norm whose squares were added up in a narrower type.
class NarrowNorm final : public Defect {
 public:
  NarrowNorm(Precision precision, bool clips_after_overflow)
      : precision_(std::move(precision)), clips_after_overflow_(clips_after_overflow) {}

  std::string action() const override { return "adds up in " + precision_.name + " the norm for"; }
  const char* quantity() const override { return "the norm"; }

  void before(const DefectCall& call) const override {
    if (!call.fires) return;
    const Tensor gradient = call.replica->gradient;
    float sum = 0;
    for (const float value : read_elements(call.device, gradient, {0, gradient.count}))
      sum = precision_.round(sum + precision_.round(value * value));
    call.kept.values = {{canonical(sum)}};
    const auto right = call.device.read<Summary>(call.replica->gradient_summary());
    call.log(0, {DefectCall::kNoElement, canonical(static_cast<float>(right.norm())),
                 canonical(std::sqrt(sum))});
  }

  void run_update(const DefectCall& call, const op::Update& update, RunUpdate next) const override {
    const Summary narrow{.sum_of_squares = call.kept.values.front().front()};
    op::Update changed = update;
    changed.summary = call.replica->result.slice(0, sizeof(Summary));
    if (!clips_after_overflow_ && !std::isfinite(narrow.sum_of_squares)) changed.clip_norm = 0;
    {
      const Device::Uncounted instrument(call.device);
      call.device.upload(changed.summary, std::as_bytes(std::span(&narrow, 1)));
    }
    next(changed);
  }

 private:
  Precision precision_;
  bool clips_after_overflow_;
};

}  // namespace

std::shared_ptr<const Defect> read_narrow_norm(const DefectContext& context) {
  const Precision precision = Precision::read(context.fault, "fp32");
  return std::make_shared<NarrowNorm>(
      precision, context.fault.choice("on_overflow", "clip", {"clip", "skip"}) == 0);
}

}  // namespace ringfault
