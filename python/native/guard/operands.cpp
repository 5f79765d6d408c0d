#include "ringfault/detect/operands/checked_attention.hpp"
#include "ringfault/detect/operands/checked_product.hpp"
#include "ringfault/kernels/selftest/burn_in/product_file.hpp"
#include "ringfault/python/native/guard/bindings.hpp"

namespace ringfault::python {
namespace {

// A tensor's first address, the elements that it spans, and whether those are bf16 or else fp32.
// This is called for most products of a step, and DLPack would cost more than a launch does.
using Memory = std::tuple<std::uintptr_t, std::int64_t, bool>;
// With the steps between sequences, heads and positions.
using StridedMemory = std::tuple<Memory, std::int64_t, std::int64_t, std::int64_t>;
// The address of the first score, the number of scores, the operands, their slots, and the check's
// threshold.
using Room = std::tuple<std::uintptr_t, std::int64_t, Memory, std::int64_t, double>;
using Words = nb::ndarray<const std::uint64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Operands = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Tensor tensor_at(const Memory& memory) {
  const auto& [address, count, bf16] = memory;
  return {Address{address}, count, bf16 ? DType::bf16 : DType::f32};
}

op::Heads heads_at(const StridedMemory& memory) {
  const auto& [values, sequence_step, head_step, position_step] = memory;
  return {tensor_at(values), sequence_step, head_step, position_step};
}

SuspectRoom room_at(const Room& room) {
  const auto& [scores, count, operands, slots, threshold] = room;
  return {{Address{scores}, count * std::int64_t{sizeof(WorstScore)}, DType::byte},
          tensor_at(operands),
          slots,
          threshold};
}

std::int64_t scratch_count(const CheckedProduct& checked) {
  const op::MatMul& product = checked.product;
  return op::segments_in(product.rows) * (product.depth + 3 * product.columns);
}

void score_product(CheckedProduct& checked, const BorrowedDevice& device, const Memory& scratch,
                   const Room& room) {
  op::MatMul& product = checked.product;
  const std::int64_t segments = op::segments_in(product.rows), sums = segments * product.columns;
  const Tensor memory = tensor_at(scratch);
  product.checksums = {memory.slice(3 * sums, segments * product.depth), memory.slice(0, sums),
                       memory.slice(sums, sums), memory.slice(2 * sums, sums)};
  checked.sum_first_factor(device.get());
  checked.sum_outside_the_kernel(device.get());
  checked.score(device.get(), /*from_accumulators=*/false, room_at(room));
}

// A confirmation can take seconds, during which training goes on in another thread.
template <class Checked>
bool confirm(const Checked& checked, std::int64_t place, const Operands& operands) {
  const nb::gil_scoped_release released;
  return checked.has_erred_at(place, {operands.data(), operands.size()});
}

void bind_product(nb::module_& module) {
  nb::class_<CheckedProduct>(module, "CheckedProduct")
      .def("__init__",
           [](CheckedProduct* self, const std::array<Memory, 5>& tensors,
              const std::array<std::int64_t, 3>& sizes, const std::array<bool, 2>& transposed,
              const Rounding& rounding) {
             const auto& [a, b, bias, out, addend] = tensors;
             new (self) CheckedProduct{{tensor_at(a), tensor_at(b), tensor_at(bias), tensor_at(out),
                                        sizes[0], sizes[1], sizes[2], transposed[0], transposed[1]},
                                       rounding,
                                       tensor_at(addend)};
           })
      .def_prop_ro("scratch_count", scratch_count)
      .def_static("operand_count", &CheckedProduct::operand_count)
      .def("score", score_product)
      .def("has_erred_at", confirm<CheckedProduct>)
      .def("save_suspect", [](const CheckedProduct& self, std::int64_t place,
                              const Operands& operands, const std::filesystem::path& folder) {
        return burn_in::save_product(self.suspect_at(place, {operands.data(), operands.size()}),
                                     folder, "product");
      });
}

void bind_attention(nb::module_& module) {
  nb::class_<CheckedAttention>(module, "CheckedAttention")
      .def("__init__",
           [](CheckedAttention* self, const std::array<StridedMemory, 9>& tensors,
              const std::array<std::int64_t, 6>& sizes, double scale, bool causal,
              const Rounding& rounding) {
             const auto& [batch, queries, heads, width, kv_heads, keys] = sizes;
             op::AttentionIdentities identities{{batch, queries, heads, width}, kv_heads, keys};
             for (std::size_t part = 0; part < 4; ++part) {
               identities.x[part] = heads_at(tensors[part]);
               identities.d_x[part] = heads_at(tensors[4 + part]);
             }
             new (self) CheckedAttention{identities, rounding, scale, causal, heads_at(tensors[8])};
           })
      .def_prop_ro("operand_count", &CheckedAttention::operand_count)
      .def("score", [](const CheckedAttention& self, const BorrowedDevice& device,
                       const Room& room) { self.score(device.get(), room_at(room)); })
      .def("has_erred_at", confirm<CheckedAttention>);
}

}  // namespace

void bind_operands(nb::module_& module) {
  nb::class_<Rounding>(module, "Rounding")
      .def("__init__",
           [](Rounding* self, bool narrow, double of_factors, double smallest, double largest) {
             new (self) Rounding{narrow, /*exact=*/false, of_factors, narrow, smallest, largest};
           });
  bind_product(module);
  bind_attention(module);
  module.def("suspect_slots", suspect_slots);
  module.def("judge_suspects", [](const Words& words, std::int64_t slots, double threshold,
                                  const nb::callable& has_erred) {
    std::vector<WorstScore> scores(words.size());
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i].bits = words(i);
    const JudgedScore worst = judge_suspects(
        scores, slots, threshold, [&](std::size_t index, std::int64_t place, std::int64_t slot) {
          return nb::cast<bool>(has_erred(index, place, slot));
        });
    return std::pair(worst.index, worst.score);
  });
}

}  // namespace ringfault::python
