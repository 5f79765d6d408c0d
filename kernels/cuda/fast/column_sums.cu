#include "ringfault/kernels/cuda/fast/kernels.cuh"
#include "ringfault/kernels/cuda/packs.cuh"

// One chain per column leaves a GPU idle, so segments of rows are summed first.
namespace ringfault::cuda::fast {
namespace {

constexpr std::int64_t kSegment = 32;

// With `moments`, each value is first multiplied by the normalised input at its place.
template <class Stored>
__global__ void segment_sums_kernel(const Stored* values, const Stored* input, const float* moments,
                                    float* sums, std::int64_t rows, std::int64_t width) {
  const std::int64_t packs = divide_up(width, kPack);
  for (std::int64_t task = grid_thread(); task < divide_up(rows, kSegment) * packs;
       task += grid_threads()) {
    const std::int64_t segment = task / packs;
    const std::int64_t column = task % packs * kPack;
    Floats sum{};
#pragma unroll 4
    for (std::int64_t row = segment * kSegment; row < lesser((segment + 1) * kSegment, rows);
         ++row) {
      Floats term = load_pack(values + row * width + column, width - column);
      if (moments != nullptr) {
        const Floats x = load_pack(input + row * width + column, width - column);
        for (int i = 0; i < kPack; ++i) {
          term.at[i] *= (x.at[i] - moments[2 * row]) * moments[2 * row + 1];
        }
      }
      for (int i = 0; i < kPack; ++i) sum.at[i] += term.at[i];
    }
    store_pack(sums + segment * width + column, width - column, [&](int i) { return sum.at[i]; });
  }
}

void sum_columns(Tensor values, Tensor input, Tensor moments, Tensor out, const Tools& tools) {
  const std::int64_t rows = values.count / out.count;
  const Tensor sums = tools.scratch.take(DType::f32, divide_up(rows, kSegment) * out.count);
  with_type_of(values, [&](auto stored) {
    using Stored = decltype(stored);
    tools.queue.launch(segment_sums_kernel<Stored>, blocks_for_packs(sums.count),
                       pointer<Stored>(values), pointer<Stored>(input), pointer<float>(moments),
                       pointer<float>(sums), rows, out.count);
  });
  cuda::run(op::ColumnSum{sums, out}, tools.queue);
}

}  // namespace

void run(const op::ColumnSum& args, const Tools& tools) {
  sum_columns(args.input, {}, {}, args.out, tools);
}

void run(const op::LayerNormBackward& args, const Tools& tools) {
  norm_input_backward(args, tools.queue);
  sum_columns(args.d_out, args.input, args.moments, args.d_gain, tools);
  if (!args.d_bias.empty()) sum_columns(args.d_out, {}, {}, args.d_bias, tools);
}

}  // namespace ringfault::cuda::fast
