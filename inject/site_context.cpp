#include "ringfault/inject/site_context.hpp"

namespace ringfault {

void SiteContext::corrupt(std::int64_t occasion) const {
  for (int i = 0; i < std::ssize(fault.targets()); ++i) {
    const Target& target = fault.targets()[i];
    fault.corruption->apply(device, locate(target), target.elements, occasion,
                            [&](const ElementChange& change) { record(i, change); });
  }
}

void SiteContext::call_defect(DefectState& state, bool fires,
                              FunctionRef<void(const DefectCall&)> action) const {
  const auto log = [this](int target, const ElementChange& change) { record(target, change); };
  action({config, device, replica, holder, fault.targets(), locate, fires, state, log, hold_graph});
}

void SiteContext::record(int target, const ElementChange& change) const {
  Injection injection = cause;
  injection.element = change;
  injection.target = target;
  recorder.add(pending, injection);
}

}  // namespace ringfault
