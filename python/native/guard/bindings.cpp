#include "ringfault/python/native/guard/bindings.hpp"

#include <algorithm>

namespace ringfault::python {

Sketch sketch_from(const nb::bytes& bytes) {
  if (bytes.size() % sizeof(Sketch::Segment) != 0) throw nb::value_error("that is not a sketch");
  Sketch sketch{std::vector<Sketch::Segment>(bytes.size() / sizeof(Sketch::Segment))};
  std::copy_n(static_cast<const std::byte*>(bytes.data()), bytes.size(), sketch.bytes().begin());
  return sketch;
}

void bind_guard(nb::module_& module) {
  bind_guard_settings(module);
  bind_scorer(module);
  bind_operands(module);
  bind_responder(module);
  bind_risk(module);
  bind_tensor_stats(module);
  bind_teardown(module);
}

}  // namespace ringfault::python
