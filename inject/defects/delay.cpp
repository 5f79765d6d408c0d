#include <fmt/core.h>

#include <thread>

#include "ringfault/inject/defect.hpp"

namespace ringfault {
namespace {

constexpr Duration kLongestDelay{3600};

class Delay final : public Defect {
 public:
  Delay(Duration duration, double factor) : duration_(duration), factor_(factor) {}

  std::string action() const override {
    return factor_ > 1 ? fmt::format("takes {} times as long over", factor_)
                       : fmt::format("waits {} after", format_duration(duration_));
  }

  void before(const DefectCall& call) const override {
    settle(call);
    call.kept.watch = {};
  }

  void after(const DefectCall& call) const override {
    if (!call.fires) return;
    settle(call);
    std::this_thread::sleep_for(duration_ + (factor_ - 1) * call.kept.watch.elapsed());
    call.log(0, {DefectCall::kNoElement});
  }

 private:
  // A GPU's work is only queued when the call returns.
  static void settle(const DefectCall& call) {
    if (call.fires && call.device.stream() != nullptr) call.device.stream()->finish();
  }

  Duration duration_;
  double factor_;
};

}  // namespace

std::shared_ptr<const Defect> read_delay(const DefectContext& context) {
  const Table& fault = context.fault;
  if (fault.has("factor")) {
    fault.forbid("duration", "give duration or factor, not both");
    return std::make_shared<Delay>(Duration(0), fault.number("factor", 1, {1, 1000}));
  }
  const Duration duration = fault.duration("duration", "10ms");
  if (duration > kLongestDelay) fault.fail("duration", "is past the limit of an hour");
  return std::make_shared<Delay>(duration, 1);
}

}  // namespace ringfault
