// The order of the arithmetic, for every exact back end: FMA chains run over whole blocks of 16
// positions on and below the diagonal, and masked entries count as 0. Probabilities that the
// backward pass computes again have the same bits as in the forward pass.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/attention_sizes.hpp"
#include "ringfault/kernels/cpu/tiles.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

static_assert(op::kCausalBlock % kWidestVector == 0);

// The work on one head of one sequence, on fp32 copies in scratch. A "matrix" is [context, head
// width] or its transpose, and a "square" is [context, context]; rows are whole vectors.
class Head {
 public:
  Head(const op::AttentionShape& shape, Tensor scratch)
      : context_(shape.context),
        width_(shape.head_width),
        long_row_(round_up(context_, kWidestVector)),
        short_row_(round_up(width_, kWidestVector)),
        scale_(1.0F / std::sqrt(static_cast<float>(width_))),
        scratch_(pointer<float>(scratch)),
        keeps_square_(keeps_square(shape)),
        saved_floats_(saved_for_a_head(shape)) {}

  float* matrix(int slot) const { return scratch_ + slot * long_row_ * short_row_; }
  float* square(int slot) const { return matrix(3) + slot * context_ * long_row_; }

  // Writes the probabilities of a head to the square that it returns, and saves what the backward
  // pass needs to have them again.
  template <class Stored>
  float* attend(Tensor saved, std::int64_t head, const Stored* queries, const Stored* keys,
                std::int64_t stride) const {
    float* own = pointer<float>(saved) + head * saved_floats_;
    float* factors = keeps_square_ ? matrix(1) : own;
    pack<Stored>({queries, stride}, {factors, short_row_}, context_, width_);
    pack_transposed<Stored>({keys, stride}, {factors + long_row_ * short_row_, long_row_}, width_,
                            context_);
    return compute_probabilities(factors, keeps_square_ ? own : square(1));
  }

  // The same probabilities, even if a fault has changed `qkv` since.
  const float* probabilities_again(Tensor saved, std::int64_t head) const {
    const float* own = pointer<float>(saved) + head * saved_floats_;
    return keeps_square_ ? own : compute_probabilities(own, square(1));
  }

  template <class Stored>
  float* load(int slot, const Stored* source, std::int64_t stride) const {
    pack<Stored>({source, stride}, {matrix(slot), short_row_}, context_, width_);
    return matrix(slot);
  }

  template <class Stored>
  float* load_transposed(int slot, const Stored* source, std::int64_t stride) const {
    pack_transposed<Stored>({source, stride}, {matrix(slot), long_row_}, width_, context_);
    return matrix(slot);
  }

  // square[t, j] = left[t] . right[j], for the blocks on and below the diagonal.
  void pair_up(const float* left, const float* right_transposed, float* square) const {
    for (std::int64_t t = 0; t < context_; t += op::kCausalBlock) {
      multiply({left + t * short_row_, short_row_, 1, right_transposed, long_row_,
                square + t * long_row_, long_row_, block_end(t) - t, round_up(block_end(t), kLanes),
                width_});
    }
  }

  // out = square x values, or the square's transpose x values. The sums pass through slot 0.
  template <class Stored>
  void mix(const float* square, bool transposed, const float* values, Rows<Stored> out) const {
    for (std::int64_t t = 0; t < context_; t += op::kCausalBlock) {
      Product p{square + t * long_row_,
                long_row_,
                1,
                values,
                short_row_,
                matrix(0) + t * short_row_,
                short_row_,
                block_end(t) - t,
                round_up(width_, kLanes),
                block_end(t)};
      if (transposed) {
        p.a += t;
        std::swap(p.a_row_step, p.a_depth_step);
        p.b += t * short_row_;
        p.depth = context_ - t;
      }
      multiply(p);
    }
    unpack<Stored>({matrix(0), short_row_}, out, context_, width_);
  }

  // One pass over all rows for each stage, so that the rows' reductions overlap in the pipeline.
  void softmax(float* square) const {
    for (std::int64_t t = 0; t < context_; ++t) {
      float* row = square + t * long_row_;
      const auto score = [&](auto at) RINGFAULT_SIMD {
        return unmasked(t, at, at.load(row) * splat(scale_), Largest::kNeutral);
      };
      const Real largest = splat(reduce_row<Largest>(padded_end(t), score));
      for_block(t, [&](Whole at) RINGFAULT_SIMD { at.store(score(at) - largest, row); });
    }
    for (std::int64_t t = 0; t < context_; ++t) {
      float* row = square + t * long_row_;
      for_block(t, [&](Whole at) RINGFAULT_SIMD {
        at.store(unmasked(t, at, exponential(at.load(row)), 0), row);
      });
    }
    for (std::int64_t t = 0; t < context_; ++t) {
      float* row = square + t * long_row_;
      const auto power = [&](auto at) RINGFAULT_SIMD { return at.load(row); };
      const Real share = splat(1.0F / reduce_row<Sum>(padded_end(t), power));
      for_block(t, [&](Whole at)
                       RINGFAULT_SIMD { at.store(unmasked(t, at, power(at) * share, 0), row); });
    }
  }

  // Turns the gradient of the probabilities into that of the dot products.
  void softmax_backward(const float* probabilities, float* gradient) const {
    for (std::int64_t t = 0; t < context_; ++t) {
      const float* p = probabilities + t * long_row_;
      float* row = gradient + t * long_row_;
      const Real expected = splat(reduce_row<Sum>(padded_end(t), [&](auto at) RINGFAULT_SIMD {
        return unmasked(t, at, at.load(p) * at.load(row), 0);
      }));
      for_block(t, [&](Whole at) RINGFAULT_SIMD {
        at.store(unmasked(t, at, at.load(p) * (at.load(row) - expected) * splat(scale_), 0), row);
      });
    }
  }

 private:
  // `factors` holds the matrix of the queries, and then the transposed matrix of the keys.
  float* compute_probabilities(const float* factors, float* out) const {
    pair_up(factors, factors + long_row_ * short_row_, out);
    softmax(out);
    return out;
  }

  std::int64_t block_end(std::int64_t t) const {
    return std::min(round_up(t + 1, op::kCausalBlock), context_);
  }

  std::int64_t padded_end(std::int64_t t) const { return round_up(block_end(t), kLanes); }

  template <class Visit>
  HWY_INLINE void for_block(std::int64_t t, const Visit& visit) const {
    const std::int64_t end = padded_end(t);
    for (Whole at{0}; at.offset < end; at.offset += kLanes) visit(at);
  }

  template <class Place>
  HWY_INLINE static Real unmasked(std::int64_t t, Place at, Real value, float masked) {
    const auto last_seen = static_cast<float>(t - at.offset);
    return select(hn::Iota(Reals(), 0) > splat(last_seen), splat(masked), value);
  }

  std::int64_t context_, width_, long_row_, short_row_;
  float scale_;
  float* scratch_;
  bool keeps_square_;
  std::int64_t saved_floats_;
};

// Where a head's first row starts, in a tensor whose rows hold `parts` sets of heads.
std::int64_t head_start(const op::AttentionShape& shape, std::int64_t head, std::int64_t parts) {
  const std::int64_t first_row = head / shape.heads * shape.context;
  return (first_row * parts * shape.heads + head % shape.heads) * shape.head_width;
}

template <class Stored>
void attention_as(const op::Attention& args) {
  const std::int64_t width = args.shape.heads * args.shape.head_width;
  const Head head(args.shape, args.scratch);
  for (std::int64_t h = 0; h < args.shape.batch * args.shape.heads; ++h) {
    const Stored* qkv = pointer<Stored>(args.qkv) + head_start(args.shape, h, 3);
    Stored* out = pointer<Stored>(args.out) + head_start(args.shape, h, 1);
    const float* probabilities = head.attend(args.saved, h, qkv, qkv + width, 3 * width);
    head.mix<Stored>(probabilities, false, head.load(1, qkv + 2 * width, 3 * width), {out, width});
  }
}

template <class Stored>
void attention_backward_as(const op::AttentionBackward& args) {
  const std::int64_t width = args.shape.heads * args.shape.head_width;
  const std::int64_t stride = 3 * width;
  const Head head(args.shape, args.scratch);
  float* d_scores = head.square(0);
  for (std::int64_t h = 0; h < args.shape.batch * args.shape.heads; ++h) {
    const Stored* qkv = pointer<Stored>(args.qkv) + head_start(args.shape, h, 3);
    Stored* d_qkv = pointer<Stored>(args.d_qkv) + head_start(args.shape, h, 3);
    const float* probabilities = head.probabilities_again(args.saved, h);
    const float* d_out =
        head.load(1, pointer<Stored>(args.d_out) + head_start(args.shape, h, 1), width);
    head.mix<Stored>(probabilities, true, d_out, {d_qkv + 2 * width, stride});
    head.pair_up(d_out, head.load_transposed(2, qkv + 2 * width, stride), d_scores);
    head.softmax_backward(probabilities, d_scores);
    head.mix<Stored>(d_scores, false, head.load(1, qkv + width, stride), {d_qkv, stride});
    head.mix<Stored>(d_scores, true, head.load(1, qkv, stride), {d_qkv + width, stride});
  }
}

void attention(const op::Attention& args) {
  with_type_of(args.qkv, [&]<class Stored>(Stored) { attention_as<Stored>(args); });
}

void attention_backward(const op::AttentionBackward& args) {
  with_type_of(args.qkv, [&]<class Stored>(Stored) { attention_backward_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(attention);
void run(const op::Attention& args) {
  HWY_DYNAMIC_DISPATCH(attention)(args);
}

HWY_EXPORT(attention_backward);
void run(const op::AttentionBackward& args) {
  HWY_DYNAMIC_DISPATCH(attention_backward)(args);
}

AttentionMemory attention_memory(const op::AttentionShape& shape) {
  return {.saved = shape.batch * shape.heads * saved_for_a_head(shape),
          .scratch = 3 * matrix_floats(shape) + 2 * square_floats(shape)};
}

}  // namespace ringfault::cpu
#endif
