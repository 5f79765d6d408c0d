#include <fmt/core.h>

#include "ringfault/inject/defect.hpp"
#include "ringfault/inject/elements.hpp"
#include "ringfault/inject/precision.hpp"

namespace ringfault {
namespace {

// Clips by another norm than the gradient has.
class WrongNorm : public Defect {
 public:
  const char* quantity() const override { return "the norm"; }

  void before(const DefectCall& call) const override {
    if (!call.fires) return;
    const auto right = call.device.read<Summary>(call.replica->gradient_summary());
    call.kept.number = sum_of_squares(call, right);
    call.log(0, {DefectCall::kNoElement, canonical(static_cast<float>(right.norm())),
                 canonical(static_cast<float>(std::sqrt(call.kept.number)))});
  }

  void run_update(const DefectCall& call, const op::Update& update, RunUpdate next) const override {
    const Summary wrong{.sum_of_squares = call.kept.number};
    op::Update changed = update;
    changed.summary = call.replica->result.slice(0, sizeof(Summary));
    if (!clips_after_overflow() && !std::isfinite(wrong.sum_of_squares)) changed.clip_norm = 0;
    {
      const Device::Uncounted instrument(call.device);
      call.device.upload(changed.summary, std::as_bytes(std::span(&wrong, 1)));
    }
    next(changed);
  }

 private:
  virtual double sum_of_squares(const DefectCall& call, const Summary& right) const = 0;
  virtual bool clips_after_overflow() const { return true; }
};

// The squares are added up in a narrower type.
class NarrowNorm final : public WrongNorm {
 public:
  NarrowNorm(Precision precision, bool clips_after_overflow)
      : precision_(std::move(precision)), clips_after_overflow_(clips_after_overflow) {}

  std::string action() const override { return "adds up in " + precision_.name + " the norm for"; }

 private:
  double sum_of_squares(const DefectCall& call, const Summary& /*right*/) const override {
    const Tensor gradient = call.replica->gradient;
    float sum = 0;
    for (const float value : read_elements(call.device, gradient, {0, gradient.count}))
      sum = precision_.round(sum + precision_.round(value * value));
    return canonical(sum);
  }
  bool clips_after_overflow() const override { return clips_after_overflow_; }

  Precision precision_;
  bool clips_after_overflow_;
};

class ScaledNorm final : public WrongNorm {
 public:
  explicit ScaledNorm(double factor) : factor_(factor) {}

  std::string action() const override {
    return fmt::format("multiplies by {} the norm for", factor_);
  }

 private:
  double sum_of_squares(const DefectCall& /*call*/, const Summary& right) const override {
    return right.sum_of_squares * factor_ * factor_;
  }

  double factor_;
};

}  // namespace

std::shared_ptr<const Defect> read_narrow_norm(const DefectContext& context) {
  const Precision precision = Precision::read(context.fault, "fp32");
  return std::make_shared<NarrowNorm>(
      precision, context.fault.choice("on_overflow", "clip", {"clip", "skip"}) == 0);
}

std::shared_ptr<const Defect> read_scaled_norm(const DefectContext& context) {
  if (context.config.optimizer.clip_norm == 0)
    context.fault.fail("kind", "needs a train.clip_norm, since only then is the norm used");
  return std::make_shared<ScaledNorm>(context.fault.number("factor", 2, {0, 3e38}));
}

}  // namespace ringfault
