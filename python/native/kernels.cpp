#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "ringfault/kernels/summary.hpp"
#include "ringfault/python/native/borrowed.hpp"

namespace ringfault::python {
namespace {

// Queues one operation for each input, whose result is that row of `out`.
template <class Op, class Result>
void run_for_each(const std::vector<const Borrowed*>& inputs, const Borrowed& out) {
  constexpr std::int64_t kSize = sizeof(Result);
  if (out.bytes().count != kSize * std::ssize(inputs) ||
      static_cast<std::uintptr_t>(out.bytes().address) % alignof(Result) != 0)
    throw nb::value_error("`out` must have one aligned row for each tensor");
  for (std::int64_t i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i] == nullptr || &inputs[i]->device() != &out.device())
      throw nb::value_error("the tensors are not all on one device");
    const Tensor input = std::is_same_v<Result, Summary> ? inputs[i]->floats() : inputs[i]->bytes();
    out.device().run(Op{input, out.bytes().slice(i * kSize, kSize)});
  }
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<BorrowedDevice>(module, "Device")
      .def(nb::init<const std::string&, int, std::uintptr_t>())
      .def_prop_ro("dispatches",
                   [](const BorrowedDevice& self) { return self.get().counters().dispatches; })
      .def_prop_ro("downloads", [](const BorrowedDevice& self) {
        return self.get().counters().device_to_host.transfers;
      });
  nb::class_<Borrowed>(module, "Borrowed").def(nb::init<nb::object, nb::ndarray<>>());
  module.def("fingerprint", run_for_each<op::Fingerprint, std::uint64_t>);
  module.def("summarize", run_for_each<op::Summarize, Summary>);
}

}  // namespace ringfault::python
