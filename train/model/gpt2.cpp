#include "ringfault/train/model/gpt2.hpp"

namespace ringfault {

using Role = OperationLabel::Role;

void Gpt2::forward(Tensor loss) const {
  const ModelShape& shape = layout_.shape;
  const Tensor token_table = part(layout_.token_table, weights_);
  const Tensor branch = at_.narrow_scratch;
  Residual residual{at_.blocks.front().attention_norm.input, {}};
  emit_({}, op::Embed{at_.batch.slice(0, shape.tokens()), token_table,
                      part(layout_.position_table, weights_), residual.stream, shape.context,
                      shape.width});
  for (std::size_t layer = 0; layer < layout_.blocks.size(); ++layer) {
    const Layout::Block& block = layout_.blocks[layer];
    const Activations::Block& at = at_.blocks[layer];
    norm(block.attention_norm, residual, at.attention_norm);
    linear(block.qkv, at.attention_norm.output, at.qkv);
    emit_({Role::forward_product, block.attention_product, at.attended},
          op::Attention{shape.attention(), at.qkv, at.attended, at.attention_saved,
                        at_.attention_scratch});
    linear(block.attention_projection, at.attended, branch);
    norm(block.mlp_norm, {at.attention_norm.input, branch}, at.mlp_norm);
    linear(block.expansion, at.mlp_norm.output, at.expanded);
    emit_({}, op::Gelu{at.expanded, at.activated});
    linear(block.mlp_projection, at.activated, branch);
    residual = {at.mlp_norm.input, branch};
  }
  norm(layout_.final_norm, residual, at_.final_norm);
  emit_({Role::forward_product, layout_.output_product, at_.logits},
        op::MatMul{.a = at_.final_norm.output,
                   .b = part(layout_.output_table, weights_),
                   .out = at_.logits,
                   .rows = shape.tokens(),
                   .columns = shape.vocabulary,
                   .depth = shape.width,
                   .b_transposed = true});
  emit_({}, op::CrossEntropy{at_.logits, at_.batch.slice(shape.tokens(), shape.tokens()),
                             at_.row_losses, loss});
}

void Gpt2::backward(Tensor gradient) const {
  const ModelShape& shape = layout_.shape;
  const Tensor d_token_table = part(layout_.token_table, gradient);
  emit_({}, op::MatMul{.a = at_.logits,
                       .b = at_.final_norm.output,
                       .out = part(layout_.output_table, gradient),
                       .rows = shape.vocabulary,
                       .columns = shape.width,
                       .depth = shape.tokens(),
                       .a_transposed = true});
  emit_({Role::backward_product, layout_.output_product, at_.narrow_scratch},
        op::MatMul{.a = at_.logits,
                   .b = part(layout_.output_table, weights_),
                   .out = at_.narrow_scratch,
                   .rows = shape.tokens(),
                   .columns = shape.width,
                   .depth = shape.vocabulary});
  emit_({}, op::Zero{at_.d_residual});
  norm_backward(layout_.final_norm, at_.final_norm, gradient);
  for (std::size_t layer = layout_.blocks.size(); layer-- > 0;) {
    block_backward(layout_.blocks[layer], at_.blocks[layer], gradient);
  }
  if (!shape.tied) emit_({}, op::Zero{d_token_table});
  emit_({}, op::EmbedBackward{at_.batch.slice(0, shape.tokens()), at_.d_residual, d_token_table,
                              part(layout_.position_table, gradient), shape.context, shape.width});
}

void Gpt2::block_backward(const Layout::Block& block, const Activations::Block& at,
                          Tensor gradient) const {
  const Tensor narrow = at_.narrow_scratch;
  const Tensor wide = at_.wide_scratch;
  linear_backward(block.mlp_projection, at.activated, at_.d_residual, wide, gradient);
  emit_({}, op::GeluBackward{at.expanded, wide});
  linear_backward(block.expansion, at.mlp_norm.output, wide, narrow, gradient);
  norm_backward(block.mlp_norm, at.mlp_norm, gradient);

  const Tensor d_qkv = wide.slice(0, at.qkv.count);
  linear_backward(block.attention_projection, at.attended, at_.d_residual, narrow, gradient);
  emit_({Role::backward_product, block.attention_product, d_qkv},
        op::AttentionBackward{layout_.shape.attention(), at.qkv, narrow, d_qkv, at.attention_saved,
                              at_.attention_scratch});
  linear_backward(block.qkv, at.attention_norm.output, d_qkv, narrow, gradient);
  norm_backward(block.attention_norm, at.attention_norm, gradient);
}

void Gpt2::norm(Layout::Norm layer, Residual input, const Activations::Norm& at) const {
  emit_({}, op::LayerNorm{input.stream, input.branch, at.input, part(layer.gain, weights_),
                          part(layer.bias, weights_), at.output, at.moments});
}

// The gradient of the norm's output is in the narrow scratch.
void Gpt2::norm_backward(Layout::Norm layer, const Activations::Norm& at, Tensor gradient) const {
  emit_({}, op::LayerNormBackward{at.input, at.moments, part(layer.gain, weights_),
                                  at_.narrow_scratch, at_.d_residual, part(layer.gain, gradient),
                                  part(layer.bias, gradient)});
}

void Gpt2::linear(Layout::Linear layer, Tensor input, Tensor output) const {
  const std::int64_t tokens = layout_.shape.tokens();
  emit_({Role::forward_product, layer.product, output},
        op::MatMul{.a = input,
                   .b = part(layer.weight, weights_),
                   .bias = part(layer.bias, weights_),
                   .out = output,
                   .rows = tokens,
                   .columns = output.count / tokens,
                   .depth = input.count / tokens});
}

void Gpt2::linear_backward(Layout::Linear layer, Tensor input, Tensor d_output, Tensor d_input,
                           Tensor gradient) const {
  const std::int64_t tokens = layout_.shape.tokens();
  const std::int64_t inputs = input.count / tokens;
  const std::int64_t outputs = d_output.count / tokens;
  emit_({}, op::ColumnSum{d_output, part(layer.bias, gradient)});
  emit_({}, op::MatMul{.a = input,
                       .b = d_output,
                       .out = part(layer.weight, gradient),
                       .rows = inputs,
                       .columns = outputs,
                       .depth = tokens,
                       .a_transposed = true});
  emit_({Role::backward_product, layer.product, d_input},
        op::MatMul{.a = d_output,
                   .b = part(layer.weight, weights_),
                   .out = d_input,
                   .rows = tokens,
                   .columns = inputs,
                   .depth = outputs,
                   .b_transposed = true});
}

}  // namespace ringfault
