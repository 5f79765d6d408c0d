#include "ringfault/train/model/gpt2/pass.hpp"

namespace ringfault {

using Role = OperationLabel::Role;

void Gpt2Pass::forward(const Inputs& in, Tensor loss) const {
  const ModelShape& shape = layout_.shape;
  const Tensor token_table = part(layout_.token_table, in.weights);
  const Tensor branch = at_.narrow_scratch;
  Residual residual{at_.blocks.front().attention_norm.input, {}};
  in.emit({}, op::Embed{in.batch.slice(0, shape.tokens()), token_table,
                        part(layout_.position_table, in.weights), residual.stream, shape.context,
                        shape.width});
  for (std::size_t layer = 0; layer < layout_.blocks.size(); ++layer) {
    const Gpt2Layout::Block& block = layout_.blocks[layer];
    const Gpt2Activations::Block& at = at_.blocks[layer];
    norm(in, block.attention_norm, residual, at.attention_norm);
    linear(in, block.qkv, at.attention_norm.output, at.qkv);
    in.emit({Role::forward_product, block.attention_product, at.attended},
            op::Attention{shape.attention(), at.qkv, at.attended, at.attention_saved,
                          at_.attention_scratch});
    linear(in, block.attention_projection, at.attended, branch);
    norm(in, block.mlp_norm, {at.attention_norm.input, branch}, at.mlp_norm);
    linear(in, block.expansion, at.mlp_norm.output, at.expanded);
    in.emit({}, op::Gelu{at.expanded, at.activated});
    linear(in, block.mlp_projection, at.activated, branch);
    residual = {at.mlp_norm.input, branch};
  }
  norm(in, layout_.final_norm, residual, at_.final_norm);
  in.emit({Role::forward_product, layout_.output_product, at_.logits},
          op::MatMul{.a = at_.final_norm.output,
                     .b = part(layout_.output_table, in.weights),
                     .out = at_.logits,
                     .rows = shape.tokens(),
                     .columns = shape.vocabulary,
                     .depth = shape.width,
                     .b_transposed = true});
  in.emit({}, op::CrossEntropy{at_.logits, in.batch.slice(shape.tokens(), shape.tokens()),
                               at_.row_losses, loss});
}

void Gpt2Pass::backward(const Inputs& in, Tensor gradient) const {
  const ModelShape& shape = layout_.shape;
  const Tensor d_token_table = part(layout_.token_table, gradient);
  in.emit({}, op::MatMul{.a = at_.logits,
                         .b = at_.final_norm.output,
                         .out = part(layout_.output_table, gradient),
                         .rows = shape.vocabulary,
                         .columns = shape.width,
                         .depth = shape.tokens(),
                         .a_transposed = true});
  in.emit({Role::backward_product, layout_.output_product, at_.narrow_scratch},
          op::MatMul{.a = at_.logits,
                     .b = part(layout_.output_table, in.weights),
                     .out = at_.narrow_scratch,
                     .rows = shape.tokens(),
                     .columns = shape.width,
                     .depth = shape.vocabulary});
  in.emit({}, op::Zero{at_.d_residual});
  norm_backward(in, layout_.final_norm, at_.final_norm, gradient);
  for (std::size_t layer = layout_.blocks.size(); layer-- > 0;) {
    block_backward(in, layout_.blocks[layer], at_.blocks[layer], gradient);
  }
  if (!shape.tied) in.emit({}, op::Zero{d_token_table});
  in.emit({},
          op::EmbedBackward{in.batch.slice(0, shape.tokens()), at_.d_residual, d_token_table,
                            part(layout_.position_table, gradient), shape.context, shape.width});
}

void Gpt2Pass::block_backward(const Inputs& in, const Gpt2Layout::Block& block,
                              const Gpt2Activations::Block& at, Tensor gradient) const {
  const Tensor narrow = at_.narrow_scratch;
  const Tensor wide = at_.wide_scratch;
  linear_backward(in, block.mlp_projection, at.activated, at_.d_residual, wide, gradient);
  in.emit({}, op::GeluBackward{at.expanded, wide});
  linear_backward(in, block.expansion, at.mlp_norm.output, wide, narrow, gradient);
  norm_backward(in, block.mlp_norm, at.mlp_norm, gradient);

  const Tensor d_qkv = wide.slice(0, at.qkv.count);
  linear_backward(in, block.attention_projection, at.attended, at_.d_residual, narrow, gradient);
  in.emit({Role::backward_product, block.attention_product, d_qkv},
          op::AttentionBackward{layout_.shape.attention(), at.qkv, narrow, d_qkv,
                                at.attention_saved, at_.attention_scratch});
  linear_backward(in, block.qkv, at.attention_norm.output, d_qkv, narrow, gradient);
  norm_backward(in, block.attention_norm, at.attention_norm, gradient);
}

void Gpt2Pass::norm(const Inputs& in, Gpt2Layout::Norm layer, Residual input,
                    const Gpt2Activations::Norm& at) const {
  in.emit({}, op::LayerNorm{input.stream, input.branch, at.input, part(layer.gain, in.weights),
                            part(layer.bias, in.weights), at.output, at.moments});
}

// The gradient of the norm's output is in the narrow scratch.
void Gpt2Pass::norm_backward(const Inputs& in, Gpt2Layout::Norm layer,
                             const Gpt2Activations::Norm& at, Tensor gradient) const {
  in.emit({}, op::LayerNormBackward{at.input, at.moments, part(layer.gain, in.weights),
                                    at_.narrow_scratch, at_.d_residual, part(layer.gain, gradient),
                                    part(layer.bias, gradient)});
}

void Gpt2Pass::linear(const Inputs& in, Gpt2Layout::Linear layer, Tensor input,
                      Tensor output) const {
  const std::int64_t tokens = layout_.shape.tokens();
  in.emit({Role::forward_product, layer.product, output},
          op::MatMul{.a = input,
                     .b = part(layer.weight, in.weights),
                     .bias = part(layer.bias, in.weights),
                     .out = output,
                     .rows = tokens,
                     .columns = output.count / tokens,
                     .depth = input.count / tokens});
}

void Gpt2Pass::linear_backward(const Inputs& in, Gpt2Layout::Linear layer, Tensor input,
                               Tensor d_output, Tensor d_input, Tensor gradient) const {
  const std::int64_t tokens = layout_.shape.tokens();
  const std::int64_t inputs = input.count / tokens;
  const std::int64_t outputs = d_output.count / tokens;
  in.emit({}, op::ColumnSum{d_output, part(layer.bias, gradient)});
  in.emit({}, op::MatMul{.a = input,
                         .b = d_output,
                         .out = part(layer.weight, gradient),
                         .rows = inputs,
                         .columns = outputs,
                         .depth = tokens,
                         .a_transposed = true});
  in.emit({Role::backward_product, layer.product, d_input},
          op::MatMul{.a = d_output,
                     .b = part(layer.weight, in.weights),
                     .out = d_input,
                     .rows = tokens,
                     .columns = inputs,
                     .depth = outputs,
                     .b_transposed = true});
}

}  // namespace ringfault
