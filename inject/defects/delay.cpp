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

  void before(const Visit& visit) const override {
    settle(visit);
    visit.kept.watch = {};
  }

  void after(const Visit& visit) const override {
    if (!visit.fires) return;
    settle(visit);
    std::this_thread::sleep_for(duration_ + (factor_ - 1) * visit.kept.watch.elapsed());
    visit.log(0, {Visit::kNoElement});
  }

 private:
  // A GPU's work is only queued when the call returns.
  static void settle(const Visit& visit) {
    if (visit.fires && visit.device.stream() != nullptr) visit.device.stream()->finish();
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
