#include <fmt/core.h>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/counters/rank_counts.hpp"

namespace ringfault {
namespace {

// The score is the most operations of one rank that returned without its device having got any.
class DispatchCheck final : public CountingCheck {
 public:
  using CountingCheck::CountingCheck;

 private:
  void operation(const Work& work, const OperationLabel& /*label*/, const Operation& operation,
                 NextOperation next) override {
    const DeviceCounters& counters = work.replica.device().counters();
    const std::int64_t before = counters.dispatches;
    next(operation);
    count(work, counters.dispatches == before ? 1 : 0);
  }

  Inspection judge(const std::vector<std::int64_t>& by_rank) const override {
    const std::int64_t most = std::ranges::max(by_rank);
    if (most == 0) return {};
    return {static_cast<double>(most),
            Finding{"fallback",
                    fmt::format("{} never reached the device on {}", counted(most, "operation"),
                                numbered("rank", ranks_above(by_rank, 0))),
                    {},
                    blame_the_code()}};
  }
};

}  // namespace

CheckRecipe read_dispatch_check(const Table& /*settings*/) {
  return {[](Trainer& trainer) { return std::make_unique<DispatchCheck>(trainer); }};
}

}  // namespace ringfault
