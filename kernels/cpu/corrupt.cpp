#include "ringfault/kernels/corruption_rule.hpp"
#include "ringfault/kernels/cpu/kernels.hpp"

namespace ringfault::cpu {
namespace {

template <class Stored>
void corrupt_as(const op::Corrupt& args) {
  for (std::int64_t i = 0; i < args.patterns.count; ++i) {
    corrupt_element(pointer<Stored>(args.target)[i * args.stride], args.keep,
                    pointer<std::uint32_t>(args.patterns)[i], pointer<float>(args.log) + 2 * i);
  }
}

}  // namespace

void run(const op::Corrupt& args) {
  invariant((args.patterns.count - 1) * args.stride < args.target.count,
            "a fault stays inside its tensor");
  if (args.target.type == DType::bf16) {
    corrupt_as<Bf16>(args);
  } else {
    corrupt_as<float>(args);
  }
}

}  // namespace ringfault::cpu
