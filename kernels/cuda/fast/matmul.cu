#include "ringfault/kernels/cuda/copy_matrix.cuh"
#include "ringfault/kernels/cuda/fast/kernels.cuh"

// cuBLAS has its fastest kernels only for matrices whose rows are a multiple of 16 bytes long. So a
// product with another size, such as GPT-2's vocabulary of 50,257, works on copies padded with 0.
namespace ringfault::cuda::fast {
namespace {

// A matrix of a product as it is stored, and as cuBLAS gets it.
struct Staged {
  Staged(Tensor tensor, DType type, std::array<std::int64_t, 2> size,
         std::array<std::int64_t, 2> padded, bool transposed)
      : is_transposed(transposed),
        stored{tensor, size[transposed], size[!transposed], size[!transposed]},
        given{{tensor.address, padded[0] * padded[1], type},
              padded[transposed],
              padded[!transposed],
              padded[!transposed]},
        is_copied(size != padded || type != tensor.type) {}

  // Each copy starts on 256 bytes.
  std::int64_t scratch_bytes() const {
    return is_copied ? divide_up(given.tensor.bytes(), 256) * 256 : 0;
  }
  Operand operand() const { return {given.tensor, given.row_step, 0, is_transposed}; }

  bool is_transposed;
  StoredMatrix stored, given;
  bool is_copied;
};

// Only a size that is the length of some matrix's stored rows needs padding.
GemmShape padded_shape(const op::MatMul& args) {
  const auto padded = [](std::int64_t size, bool is_length_of_rows) {
    return is_length_of_rows ? divide_up(size, kPack) * kPack : size;
  };
  return {padded(args.rows, args.a_transposed), padded(args.columns, true),
          padded(args.depth, !args.a_transposed || args.b_transposed), 1, !args.bias.empty()};
}

}  // namespace

// Weights are rounded at each use, so that a fault in the stored ones shows at once.
void run(const op::MatMul& args, const Tools& tools) {
  invariant(args.checksums.a_sums.empty(), "cuBLAS is asked for no checksums");
  const GemmShape shape = padded_shape(args);
  Staged a(args.a, args.a.type, {args.rows, args.depth}, {shape.rows, shape.depth},
           args.a_transposed);
  Staged b(args.b, args.a.type, {args.depth, args.columns}, {shape.depth, shape.columns},
           args.b_transposed);
  Staged out(args.out, args.out.type, {args.rows, args.columns}, {shape.rows, shape.columns},
             false);
  Tensor room =
      tools.scratch.take(DType::byte, a.scratch_bytes() + b.scratch_bytes() + out.scratch_bytes());
  for (Staged* matrix : {&a, &b, &out}) {
    if (!matrix->is_copied) continue;
    matrix->given.tensor.address = room.address;
    room = room.slice(matrix->scratch_bytes(), room.count - matrix->scratch_bytes());
    if (matrix != &out) copy_matrix(matrix->stored, matrix->given, tools.queue);
  }
  if (shape.add_to_out) copy_matrix({args.bias, args.rows, args.columns}, out.given, tools.queue);
  tools.blas.multiply(a.operand(), b.operand(), out.operand(), shape);
  if (out.is_copied) copy_matrix(out.given, out.stored, tools.queue);
}

}  // namespace ringfault::cuda::fast
