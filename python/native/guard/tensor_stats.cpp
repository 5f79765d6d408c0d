#include <algorithm>
#include <cstring>
#include <numeric>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/summary.hpp"
#include "ringfault/python/native/guard/bindings.hpp"

namespace ringfault::python {
namespace {

// Measures a list of tensors one at a time, as if they lay end to end. The results go to a table in
// the device's memory: a Summary for each tensor, and then the sums of the sketch's rows. A tensor
// that is left out counts as zeros.
class TensorStats {
 public:
  // Fingerprint, norm, largest element, NaNs, infinities, sketch, and the tensors that are not
  // finite.
  using Totals = std::tuple<std::uint64_t, double, double, std::int64_t, std::int64_t, nb::bytes,
                            std::vector<int>>;

  explicit TensorStats(const std::vector<std::int64_t>& sizes)
      : sizes_(sizes), pieces_(sizes.size()), end_(table_bytes(false)) {
    const SketchShape shape(
        std::max<std::int64_t>(1, std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0})));
    const std::int64_t segment = shape.width * shape.rows_per_segment;
    width_ = shape.width;
    std::int64_t position = 0;
    for (std::size_t tensor = 0; tensor < sizes.size(); ++tensor) {
      for (std::int64_t first = 0; first < sizes[tensor];) {
        const std::int64_t count = std::min(sizes[tensor] - first, segment - position % segment);
        const std::int64_t rows = (count - 1) / width_ + 1;
        pieces_[tensor].push_back({position / segment, first, count, rows, end_});
        end_ += rows * kPairBytes;
        first += count;
        position += count;
      }
    }
  }

  std::int64_t table_bytes(bool sketched) const {
    return sketched ? end_ : std::ssize(sizes_) * kSummaryBytes;
  }

  void measure(std::int64_t index, const Borrowed& input, const Borrowed& table,
               const Borrowed& scratch) const {
    const Tensor values = input.floats(), out = table.bytes();
    if (values.count != sizes_.at(index) || &input.device() != &table.device())
      throw nb::value_error("the tensor has another size or device than these statistics expect");
    const bool sketched = is_sketched(out.count);
    if (values.empty()) return;
    table.device().run(op::Summarize{values, out.slice(index * kSummaryBytes, kSummaryBytes),
                                     scratch.scratch_for(input)});
    if (!sketched) return;
    for (const Piece& piece : pieces_[index]) {
      const Address sums = out.slice(piece.offset, piece.rows * kPairBytes).address;
      table.device().run(op::Checksum{.matrix = values.slice(piece.first, piece.count),
                                      .out = {sums, 2 * piece.rows, DType::f32},
                                      .rows = piece.rows,
                                      .columns = width_});
    }
  }

  // Of the sum of what the tables measured. For several, the norm, the largest element and the
  // magnitudes are bounds.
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

 private:
  static constexpr std::int64_t kSummaryBytes = sizeof(Summary), kFloatBytes = sizeof(float),
                                kPairBytes = 2 * kFloatBytes;

  // The part of a tensor that lies in one segment.
  struct Piece {
    std::int64_t segment, first, count, rows, offset;
  };

  template <class Value>
  static Value load(const nb::bytes& table, std::int64_t offset) {
    Value value;
    std::memcpy(static_cast<void*>(&value), table.c_str() + offset, sizeof value);
    return value;
  }

  bool is_sketched(std::int64_t bytes) const {
    if (bytes != table_bytes(false) && bytes != end_)
      throw nb::value_error("that is not a table of these statistics");
    return bytes == end_;
  }

  nb::bytes sketch_of(const std::vector<nb::bytes>& tables) const {
    std::array<double, Sketch::kSegments> sums{}, magnitudes{};
    for (const nb::bytes& table : tables) {
      if (!is_sketched(static_cast<std::int64_t>(table.size()))) return nb::bytes("");
      for (const std::vector<Piece>& pieces : pieces_) {
        for (const Piece& piece : pieces) {
          for (std::int64_t row = 0; row < piece.rows; ++row) {
            const std::int64_t offset = piece.offset + row * kFloatBytes;
            sums[piece.segment] += load<float>(table, offset);
            magnitudes[piece.segment] += load<float>(table, offset + piece.rows * kFloatBytes);
          }
        }
      }
    }
    Sketch sketch;
    for (int i = 0; i < Sketch::kSegments; ++i) {
      sketch.sums[i] = static_cast<float>(sums[i]);
      sketch.magnitudes[i] = static_cast<float>(magnitudes[i]);
    }
    return nb::bytes(&sketch, sizeof sketch);
  }

  std::vector<std::int64_t> sizes_;
  // By tensor.
  std::vector<std::vector<Piece>> pieces_;
  std::int64_t end_, width_ = 0;
};

}  // namespace

void bind_tensor_stats(nb::module_& module) {
  nb::class_<TensorStats>(module, "TensorStats")
      .def(nb::init<const std::vector<std::int64_t>&>())
      .def("table_bytes", &TensorStats::table_bytes)
      .def("measure", &TensorStats::measure)
      .def("add_up", &TensorStats::add_up);
  module.def("distance", [](const nb::bytes& one, const nb::bytes& other) {
    return sketch_from(one).distance_to(sketch_from(other));
  });
  module.def("join_fingerprints", [](const nb::bytes& words) {
    return fingerprint::of({static_cast<const std::byte*>(words.data()), words.size()});
  });
}

}  // namespace ringfault::python
