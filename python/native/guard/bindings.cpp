#include "ringfault/python/native/guard/bindings.hpp"

#include <cstring>

namespace ringfault::python {

Sketch sketch_from(const nb::bytes& bytes) {
  Sketch sketch;
  if (bytes.size() == 0) return sketch;
  if (bytes.size() != sizeof sketch) throw nb::value_error("that is not a sketch");
  std::memcpy(static_cast<void*>(&sketch), bytes.data(), sizeof sketch);
  return sketch;
}

void bind_guard(nb::module_& module) {
  bind_guard_settings(module);
  bind_scorer(module);
  bind_responder(module);
  bind_risk(module);
  bind_tensor_stats(module);
  bind_teardown(module);
}

}  // namespace ringfault::python
