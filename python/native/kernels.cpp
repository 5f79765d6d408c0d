#include <nanobind/stl/string.h>

#include "ringfault/core/summary.hpp"
#include "ringfault/python/native/borrowed.hpp"

namespace ringfault::python {
namespace {

// The memory that takes the result of one operation on `input`.
template <class Result>
Tensor row_for(const Borrowed& input, const Borrowed& row) {
  if (row.bytes().count != sizeof(Result) ||
      static_cast<std::uintptr_t>(row.bytes().address) % alignof(Result) != 0)
    throw nb::value_error("`out` must be one aligned row");
  if (&input.device() != &row.device())
    throw nb::value_error("the tensors are not all on one device");
  return row.bytes();
}

void queue_fingerprint(const Borrowed& input, const Borrowed& out) {
  out.device().run(op::Fingerprint{input.bytes(), row_for<std::uint64_t>(input, out)});
}

void queue_summary(const Borrowed& input, const Borrowed& out, const Borrowed& scratch) {
  out.device().run(
      op::Summarize{input.floats(), row_for<Summary>(input, out), scratch.scratch_for(input)});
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
  module.def("fingerprint", queue_fingerprint);
  module.def("summarize", queue_summary);
  module.def("scratch_bytes", op::Summarize::scratch_bytes);
}

}  // namespace ringfault::python
