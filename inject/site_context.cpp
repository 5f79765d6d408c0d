#include "ringfault/inject/site_context.hpp"

#include <algorithm>
#include <cmath>

#include "ringfault/inject/elements.hpp"
#include "ringfault/inject/unit_targets.hpp"

namespace ringfault {

namespace {

double root_mean_square(Device& device, Tensor tensor) {
  constexpr std::int64_t kPiece = 1 << 18;
  double squares = 0;
  for (std::int64_t first = 0; first < tensor.count; first += kPiece) {
    for (const double value :
         read_elements(device, tensor, {first, std::min(kPiece, tensor.count - first)}))
      squares += value * value;
  }
  return std::sqrt(squares / static_cast<double>(tensor.count));
}

}  // namespace

void SiteContext::corrupt(std::int64_t occasion) const {
  const bool is_first = recorder.is_first(pending, cause.fault);
  for (int i = 0; i < std::ssize(fault.targets()); ++i) {
    const Target& target = fault.targets()[i];
    const Tensor tensor = locate(target);
    if (tensor.empty()) continue;
    const double usual_size = is_first ? root_mean_square(device, tensor) : 0;
    const auto log = [&](const ElementChange& change) {
      record(i, change);
      if (!is_first || change.after == change.before) return;
      double& shift = pending.latest(cause.fault)->shift;
      const double here = std::abs(double{change.after} - change.before) / usual_size;
      shift = std::isnan(here) ? HUGE_VAL : std::max(shift, here);
    };
    if (!fault.unit) {
      fault.corruption->apply(device, tensor, target.elements, occasion, log);
      continue;
    }
    const RandomStream bits = fault.streams(Purpose::fault_bits);
    fault.unit->for_each_run(
        device, shape_of_product(target, config.layout), tensor, [&](Elements run) {
          fault.corruption->apply(device, tensor, run, occasion_of_run(bits, occasion, run), log);
        });
  }
}

void SiteContext::call_defect(DefectState& state, bool fires,
                              FunctionRef<void(const DefectCall&)> action) const {
  const auto log = [this](int target, const ElementChange& change) { record(target, change); };
  action({config, device, replica, holder, cause.work_of, cause.step, fault.targets(), locate,
          fires, state, log, hold_graph});
}

void SiteContext::record(int target, const ElementChange& change) const {
  Injection injection = cause;
  injection.element = change;
  injection.target = target;
  recorder.add(pending, injection);
}

}  // namespace ringfault
