#include "ringfault/python/native/guard/bindings.hpp"
#include "ringfault/recover/policy/alarm_share.hpp"
#include "ringfault/recover/policy/rollback_risk.hpp"

namespace ringfault::python {

void bind_risk(nb::module_& module) {
  module.def(
      "risk_of_earlier_firing",
      [](std::int64_t seen, std::int64_t fired, Step clean, Step unknown, Step check_every,
         double spacing) {
        return risk_of_earlier_firing({seen, fired, clean, unknown, check_every, spacing});
      },
      nb::arg("seen"), nb::arg("fired"), nb::arg("clean"), nb::arg("unknown"),
      nb::arg("check_every"), nb::arg("spacing"));
  module.def("warn_of_short_retention", warn_of_short_retention);
  module.def("exceeds_its_share", exceeds_its_share);
}

}  // namespace ringfault::python
