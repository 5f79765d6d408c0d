#include <algorithm>
#include <cstring>
#include <numeric>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/summary.hpp"
#include "ringfault/detect/vote/sketch_total.hpp"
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

  TensorStats(const std::vector<std::int64_t>& sizes, bool random_signs)
      : sizes_(sizes),
        shape_(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0})),
        random_signs_(random_signs),
        pieces_(sizes.size()),
        end_(table_bytes(false)) {
    const std::int64_t segment = shape_.segment_length();
    std::int64_t position = 0;
    for (std::size_t tensor = 0; tensor < sizes.size(); ++tensor) {
      for (std::int64_t first = 0; first < sizes[tensor];) {
        const std::int64_t count = std::min(sizes[tensor] - first, segment - position % segment);
        const std::int64_t rows = (count - 1) / shape_.width + 1;
        pieces_[tensor].push_back({position, first, count, rows, end_});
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
                                      .columns = shape_.width,
                                      .random_signs = random_signs_,
                                      .first = piece.position});
    }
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
  static constexpr std::int64_t kSummaryBytes = sizeof(Summary), kFloatBytes = sizeof(float),
                                kPairBytes = 2 * kFloatBytes;

  // The part of a tensor that lies in one segment. It starts at `position` among all the tensors'
  // elements, and at `first` in its own tensor. Its rows' results lie at `offset` in the table.
  struct Piece {
    std::int64_t position, first, count, rows, offset;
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

  // Adds the sums and the norms of a table's segments to these.
  void add_segments(const nb::bytes& table, std::vector<double>& sums,
                    std::vector<double>& norms) const {
    std::vector<double> sizes(shape_.segments);
    for (const std::vector<Piece>& pieces : pieces_) {
      for (const Piece& piece : pieces) {
        const std::int64_t segment = piece.position / shape_.segment_length();
        for (std::int64_t row = 0; row < piece.rows; ++row) {
          const std::int64_t offset = piece.offset + row * kFloatBytes;
          const double norm = load<float>(table, offset + piece.rows * kFloatBytes);
          sums[segment] += load<float>(table, offset);
          sizes[segment] += random_signs_ ? norm * norm : norm;
        }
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
  // By tensor.
  std::vector<std::vector<Piece>> pieces_;
  std::int64_t end_;
};

}  // namespace

void bind_tensor_stats(nb::module_& module) {
  nb::class_<TensorStats>(module, "TensorStats")
      .def(nb::init<const std::vector<std::int64_t>&, bool>())
      .def("table_bytes", &TensorStats::table_bytes)
      .def("measure", &TensorStats::measure)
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
