#include <algorithm>
#include <cstring>
#include <numeric>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/summary.hpp"
#include "ringfault/detect/vote/sketch_total.hpp"
#include "ringfault/python/native/guard/bindings.hpp"

namespace ringfault::python {
namespace {

// Measures a list of tensors a bucket at a time, as if they lay end to end. The results go to a
// table in the device's memory: a Summary for each tensor, and then the sums of the sketch's
// pieces, which op::SketchList defines. A tensor that is left out counts as zeros.
class TensorStats {
 public:
  // Fingerprint, norm, largest element, NaNs, infinities, sketch, and the tensors that are not
  // finite.
  using Totals = std::tuple<std::uint64_t, double, double, std::int64_t, std::int64_t, nb::bytes,
                            std::vector<int>>;

  TensorStats(const std::vector<std::int64_t>& sizes, bool random_signs)
      : sizes_(sizes),
        shape_(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0})),
        random_signs_(random_signs),
        positions_(sizes.size()) {
    std::exclusive_scan(sizes.begin(), sizes.end(), positions_.begin(), std::int64_t{0});
  }

  std::int64_t table_bytes(bool sketched) const {
    const std::int64_t pieces = sketched ? std::ssize(sizes_) + shape_.segments : 0;
    return std::ssize(sizes_) * kSummaryBytes + pieces * kPieceBytes;
  }

  // `table` is an address and a number of bytes.
  void measure(const BorrowedDevice& device, const std::vector<std::int64_t>& indices,
               const std::vector<RawTensor>& tensors,
               const std::tuple<std::uintptr_t, std::int64_t>& table,
               const nb::callable& allocate) const {
    const Tensor out = words_at(std::get<0>(table), std::get<1>(table));
    const bool sketched = is_sketched(out.count);
    const std::vector<op::Listed> list = listed(indices, tensors);
    op::SketchList sketch{.inputs = list,
                          .out = out.slice(table_bytes(false), out.count - table_bytes(false)),
                          .width = shape_.width,
                          .rows_per_segment = shape_.rows_per_segment,
                          .random_signs = random_signs_};
    const std::int64_t elements = elements_in(list), count = std::ssize(list);
    const LentScratch scratch(allocate,
                              std::max(op::SummarizeList::scratch_bytes(elements, count),
                                       sketched ? sketch.scratch_bytes(elements, count) : 0));
    device.get().run(op::SummarizeList{list, out.slice(0, table_bytes(false)), scratch.tensor()});
    sketch.scratch = scratch.tensor();
    if (sketched) device.get().run(sketch);
  }

  std::vector<std::uint64_t> fingerprints(const nb::bytes& table) const {
    is_sketched(static_cast<std::int64_t>(table.size()));
    std::vector<std::uint64_t> all(sizes_.size());
    for (std::int64_t tensor = 0; tensor < std::ssize(all); ++tensor)
      all[tensor] = load<Summary>(table, tensor * kSummaryBytes).fingerprint;
    return all;
  }

  // Of the sum of what the tables measured. For several, the norm, the largest element and the
  // sketch's norms are bounds.
  Totals add_up(const std::vector<nb::bytes>& tables) const {
    Summary total;
    double norm = 0, largest = 0;
    std::int64_t position = 0;
    std::vector<int> nonfinite;
    for (const nb::bytes& table : tables) {
      is_sketched(static_cast<std::int64_t>(table.size()));
      double squares = 0, most = 0;
      for (int tensor = 0; tensor < std::ssize(sizes_); ++tensor) {
        const auto summary = load<Summary>(table, tensor * kSummaryBytes);
        total.fingerprint += fingerprint::word_term(summary.fingerprint, position++);
        total.nans += summary.nans;
        total.infinities += summary.infinities;
        squares += summary.sum_of_squares;
        most = std::max(most, summary.largest_magnitude);
        if (summary.nonfinite() > 0) nonfinite.push_back(tensor);
      }
      norm += std::sqrt(squares);
      largest += most;
    }
    return {total.fingerprint, norm,     largest, total.nans, total.infinities,
            sketch_of(tables), nonfinite};
  }

  // `total` is the sum over the ranks of what total_of() gives for their own gradients.
  double reduce_error(const nb::bytes& total, const nb::bytes& reduced, int ranks, double roundoff,
                      int further_roundings, double smallest_normal) const {
    const Sketch sketch = sketch_from(reduced);
    SketchTotal sum{std::vector<double>(2 * shape_.segments)};
    if (std::ssize(sketch.segments) != shape_.segments ||
        total.size() != sum.values.size() * sizeof(double))
      throw nb::value_error("those are not sketches of these tensors");
    std::memcpy(sum.values.data(), total.data(), total.size());
    return sum.error_of(sketch, ranks, shape_, {roundoff, further_roundings, smallest_normal});
  }

 private:
  static constexpr std::int64_t kSummaryBytes = sizeof(Summary),
                                kPieceBytes = sizeof(op::SketchList::Sums);

  std::vector<op::Listed> listed(const std::vector<std::int64_t>& indices,
                                 const std::vector<RawTensor>& tensors) const {
    if (indices.size() != tensors.size()) throw nb::value_error("each tensor needs one index");
    std::vector<op::Listed> list;
    list.reserve(indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const Tensor values = tensor_in(tensors[i]);
      require_floats(values);
      if (values.count != sizes_.at(indices[i]))
        throw nb::value_error("the tensor has another size than these statistics expect");
      list.push_back({values, indices[i], positions_[indices[i]]});
    }
    return list;
  }

  template <class Value>
  static Value load(const nb::bytes& table, std::int64_t offset) {
    Value value;
    std::memcpy(static_cast<void*>(&value), table.c_str() + offset, sizeof value);
    return value;
  }

  bool is_sketched(std::int64_t bytes) const {
    if (bytes != table_bytes(false) && bytes != table_bytes(true))
      throw nb::value_error("that is not a table of these statistics");
    return bytes == table_bytes(true);
  }

  // Adds the sums and the norms of a table's segments to these.
  void add_segments(const nb::bytes& table, std::vector<double>& sums,
                    std::vector<double>& norms) const {
    std::vector<double> sizes(shape_.segments);
    const std::int64_t length = shape_.segment_length();
    for (std::int64_t tensor = 0; tensor < std::ssize(sizes_); ++tensor) {
      if (sizes_[tensor] == 0) continue;
      const std::int64_t end = positions_[tensor] + sizes_[tensor];
      for (std::int64_t segment = positions_[tensor] / length; segment * length < end; ++segment) {
        const auto piece = load<op::SketchList::Sums>(
            table, table_bytes(false) + (tensor + segment) * kPieceBytes);
        sums[segment] += piece.sum;
        sizes[segment] += piece.size;
      }
    }
    for (std::int64_t i = 0; i < shape_.segments; ++i)
      norms[i] += random_signs_ ? std::sqrt(sizes[i]) : sizes[i];
  }

  nb::bytes sketch_of(const std::vector<nb::bytes>& tables) const {
    std::vector<double> sums(shape_.segments), norms(shape_.segments);
    for (const nb::bytes& table : tables) {
      if (!is_sketched(static_cast<std::int64_t>(table.size()))) return nb::bytes("");
      add_segments(table, sums, norms);
    }
    Sketch sketch;
    for (std::int64_t i = 0; i < shape_.segments; ++i)
      sketch.segments.push_back({static_cast<float>(sums[i]), static_cast<float>(norms[i])});
    return nb::bytes(sketch.bytes().data(), sketch.bytes().size());
  }

  std::vector<std::int64_t> sizes_;
  SketchShape shape_;
  bool random_signs_;
  // Of each tensor's first element, among the elements of all tensors.
  std::vector<std::int64_t> positions_;
};

}  // namespace

void bind_tensor_stats(nb::module_& module) {
  nb::class_<TensorStats>(module, "TensorStats")
      .def(nb::init<const std::vector<std::int64_t>&, bool>())
      .def("table_bytes", &TensorStats::table_bytes)
      .def("measure", &TensorStats::measure)
      .def("fingerprints", &TensorStats::fingerprints)
      .def("add_up", &TensorStats::add_up)
      .def("reduce_error", &TensorStats::reduce_error);
  module.def("total_of", [](const nb::bytes& own) {
    SketchTotal total;
    total.start_with(sketch_from(own));
    return nb::bytes(total.values.data(), total.values.size() * sizeof(double));
  });
  module.def("distance", [](const nb::bytes& one, const nb::bytes& other) {
    return sketch_from(one).distance_to(sketch_from(other));
  });
  module.def("join_fingerprints", [](const nb::bytes& words) {
    return fingerprint::of({static_cast<const std::byte*>(words.data()), words.size()});
  });
}

}  // namespace ringfault::python
