#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/inject/defect.hpp"

namespace ringfault {
namespace {

constexpr Duration kLongestHold{3600};

class Hold final : public Defect {
 public:
  Hold(std::int64_t operations, Duration duration) : operations_(operations), duration_(duration) {}

  std::string action() const override {
    return fmt::format("captures {} in a graph that lives {} into",
                       counted(operations_, "operation"), format_duration(duration_));
  }

  void after(const DefectCall& call) const override {
    if (!call.fires || !call.hold_graph) return;
    call.hold_graph(*call.replica, call.holder, operations_, duration_);
    call.log(0, {DefectCall::kNoElement});
  }

 private:
  std::int64_t operations_;
  Duration duration_;
};

}  // namespace

std::shared_ptr<const Defect> read_hold(const DefectContext& context) {
  const Table& fault = context.fault;
  if (context.config.backend == BackendKind::cpu ||
      context.config.backend == BackendKind::automatic)
    fault.fail("kind", "a graph needs CUDA: set cluster.device = \"any-cuda\"");
  const std::int64_t operations = fault.integer("operations", 1, {1, 1000});
  const Duration duration = fault.duration_or_zero("duration", "12s");
  if (duration > kLongestHold) fault.fail("duration", "is past the limit of an hour");
  return std::make_shared<Hold>(operations, duration);
}

}  // namespace ringfault
