#pragma once

#include "tools/serve/onnx_operands.hpp"

/// What ONNX requires of an operator's inputs, and ONNX Runtime's kernel takes on trust. Each
/// throws a `refusal` where that kernel would trap, hang, reach outside a tensor or leave one
/// unwritten. One that reads an input's values must say so in onnx_preconditions.cpp.
namespace serve::checks {

/// Of all the dimensions of the first input, only the first may be zero.
void batch_of_rows(const operands& in);

void affine_grid(const operands& in);
void attention(const operands& in);
void attention_contrib(const operands& in);
void col2im(const operands& in);
void conv_transpose(const operands& in);
void crop_and_resize(const operands& in);
void dft(const operands& in);
void division(const operands& in);
void einsum(const operands& in);
void embed_layer_normalization(const operands& in);
void feature_vectorizer(const operands& in);
void gather_nd(const operands& in);
void group_query_attention(const operands& in);
void lstm(const operands& in);
void matmul(const operands& in);
void max_unpool(const operands& in);
void multi_head_attention(const operands& in);
void pad(const operands& in);
void pool(const operands& in);
void qlinear_matmul(const operands& in);
void quantized_attention(const operands& in);
void resize(const operands& in);
void reverse_sequence(const operands& in);
void roi_align(const operands& in);
void rotary_embedding(const operands& in);
void rotary_embedding_contrib(const operands& in);
void split(const operands& in);
void stft(const operands& in);
void top_k(const operands& in);
void trilu(const operands& in);

} // namespace serve::checks
