#include "ringfault/recover/node_tests.hpp"

namespace ringfault {

std::optional<Placement> NodeTests::placement_without(const std::vector<Node>& nodes) const {
  Placement healthy = trainer_.placement();
  std::vector<Node> without_spare;
  for (const Node node : nodes) {
    if (healthy.spares_left() > 0) {
      healthy.replace(node);
    } else {
      without_spare.push_back(node);
    }
  }
  if (std::ssize(without_spare) == healthy.nodes()) return std::nullopt;
  healthy.double_up(without_spare);
  return healthy;
}

NodeTests::Result NodeTests::find_culprit(const std::vector<Node>& candidates,
                                          const std::vector<Rank>& ranks, TryLimits limits) const {
  const auto run_on = [&](const Placement& placement, FunctionRef<void(Retest::Try)> tries) {
    Rerunner(trainer_, checkpoints_, devices_, placement).with_check(step_, check_, ranks, tries);
  };
  Result result;
  run_on(trainer_.placement(),
         [&](Retest::Try fails) { result.retest = Retest::run(fails, limits); });
  // A quick test is only for a fault that fires every time.
  if (result.retest.failures < (limits.later == 1 ? Retest::kEnoughFailures : 1)) return result;
  result.comes_without_each = true;
  for (const Node node : candidates) {
    Retest retest = result.retest;
    if (const std::optional<Placement> without = placement_without({node}))
      run_on(*without, [&](Retest::Try fails) { retest.run_control(fails); });
    if (retest.is_proof()) return {node, retest};
    result.comes_without_each = result.comes_without_each && retest.control_failures > 0;
  }
  return result;
}

}  // namespace ringfault
