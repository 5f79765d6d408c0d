#pragma once

#include "ringfault/core/number_formats.hpp"
#include "ringfault/kernels/operations.hpp"

namespace ringfault {

// op::Rotary for one head of one token. Heads are numbered as they lie in a row of `grouped`: the
// queries, then the keys, then the values. Channel i turns together with channel i + width / 2.
template <class Stored>
class RotaryHead {
 public:
  // NOLINTBEGIN(performance-no-int-to-ptr)
  RINGFAULT_PORTABLE RotaryHead(const op::Rotary& args, std::int64_t token, std::int64_t head)
      : half_(args.shape.head_width / 2),
        copies_(head < args.shape.heads ? 1 : args.shape.heads / args.kv_heads),
        turns_(head < args.shape.heads + args.kv_heads),
        cosines_(reinterpret_cast<const float*>(args.angles.address) +
                 token % args.shape.context * 2 * half_),
        grouped_(reinterpret_cast<Stored*>(args.grouped.address) +
                 (token * heads_in(args) + head) * 2 * half_),
        first_copy_(reinterpret_cast<Stored*>(args.qkv.address) +
                    ((3 * token + 1) * args.shape.heads + (head - args.shape.heads) * copies_) * 2 *
                        half_) {}
  // NOLINTEND(performance-no-int-to-ptr)

  RINGFAULT_PORTABLE static std::int64_t heads_in(const op::Rotary& args) {
    return args.shape.heads + 2 * args.kv_heads;
  }

  RINGFAULT_PORTABLE void forward(std::int64_t i) const {
    Stored low, high;
    turn(widen(grouped_[i]), widen(grouped_[half_ + i]), i, 1.0F, low, high);
    for (std::int64_t copy = 0; copy < copies_; ++copy) {
      first_copy_[2 * copy * half_ + i] = low;
      first_copy_[(2 * copy + 1) * half_ + i] = high;
    }
  }

  RINGFAULT_PORTABLE void backward(std::int64_t i) const {
    float low = 0, high = 0;
    for (std::int64_t copy = 0; copy < copies_; ++copy) {
      low += widen(first_copy_[2 * copy * half_ + i]);
      high += widen(first_copy_[(2 * copy + 1) * half_ + i]);
    }
    turn(low, high, i, -1.0F, grouped_[i], grouped_[half_ + i]);
  }

 private:
  RINGFAULT_PORTABLE void turn(float low, float high, std::int64_t i, float direction,
                               Stored& new_low, Stored& new_high) const {
    const float cosine = cosines_[i], sine = direction * cosines_[half_ + i];
    new_low = narrow<Stored>(turns_ ? low * cosine - high * sine : low);
    new_high = narrow<Stored>(turns_ ? high * cosine + low * sine : high);
  }

  std::int64_t half_, copies_;
  bool turns_;
  const float* cosines_;
  Stored *grouped_, *first_copy_;
};

}  // namespace ringfault
