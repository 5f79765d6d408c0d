#include "ringfault/kernels/cpu/kernels.hpp"
#include "ringfault/kernels/rotary_rule.hpp"

namespace ringfault::cpu {
namespace {

// On every back end, an output is two products and their sum, without an FMA.
template <class Stored>
void rotary_as(const op::Rotary& args) {
  for (std::int64_t token = 0; token < args.shape.batch * args.shape.context; ++token) {
    for (std::int64_t head = 0; head < RotaryHead<Stored>::heads_in(args); ++head) {
      const RotaryHead<Stored> rotary(args, token, head);
      for (std::int64_t i = 0; i < args.shape.head_width / 2; ++i)
        args.backward ? rotary.backward(i) : rotary.forward(i);
    }
  }
}

}  // namespace

void run(const op::Rotary& args) {
  args.qkv.type == DType::bf16 ? rotary_as<Bf16>(args) : rotary_as<float>(args);
}

}  // namespace ringfault::cpu
