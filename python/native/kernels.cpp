#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "ringfault/core/summary.hpp"
#include "ringfault/python/native/borrowed.hpp"

namespace ringfault::python {
namespace {

// The results of the tensors lie in the order of the list.
std::vector<op::Listed> listed(const std::vector<RawTensor>& tensors) {
  std::vector<op::Listed> list;
  list.reserve(tensors.size());
  for (const RawTensor& tensor : tensors) list.push_back({tensor_in(tensor), std::ssize(list)});
  return list;
}

void queue_fingerprints(const BorrowedDevice& device, const std::vector<RawTensor>& tensors,
                        std::uintptr_t out) {
  device.get().run(op::FingerprintList{listed(tensors), words_at(out, 8 * std::ssize(tensors))});
}

void queue_summaries(const BorrowedDevice& device, const std::vector<RawTensor>& tensors,
                     std::uintptr_t out, const nb::callable& allocate) {
  const std::vector<op::Listed> list = listed(tensors);
  const LentScratch scratch(allocate,
                            op::SummarizeList::scratch_bytes(elements_in(list), std::ssize(list)));
  for (const op::Listed& input : list) require_floats(input.values);
  const Tensor rows = words_at(out, std::ssize(list) * std::int64_t{sizeof(Summary)});
  device.get().run(op::SummarizeList{list, rows, scratch.tensor()});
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
  module.def("fingerprint", queue_fingerprints);
  module.def("summarize", queue_summaries);
}

}  // namespace ringfault::python
