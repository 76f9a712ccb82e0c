#pragma once

namespace rushlight {
class OpTable;

namespace functional {

void register_activations(OpTable& table);
void register_attention(OpTable& table);
void register_class_losses(OpTable& table);
void register_convolution(OpTable& table);
void register_dropout(OpTable& table);
void register_embedding(OpTable& table);
void register_embedding_bag(OpTable& table);
void register_fused_activations(OpTable& table);
void register_grids(OpTable& table);
void register_interpolation(OpTable& table);
void register_linear(OpTable& table);
void register_losses(OpTable& table);
void register_margins(OpTable& table);
void register_norm_layers(OpTable& table);
void register_normalization(OpTable& table);
void register_padding(OpTable& table);
void register_pooling(OpTable& table);
void register_shuffles(OpTable& table);

}  // namespace functional

void register_recurrent(OpTable& table);

inline void register_nn(OpTable& table) {
  functional::register_activations(table);
  functional::register_attention(table);
  functional::register_class_losses(table);
  functional::register_convolution(table);
  functional::register_dropout(table);
  functional::register_embedding(table);
  functional::register_embedding_bag(table);
  functional::register_fused_activations(table);
  functional::register_grids(table);
  functional::register_interpolation(table);
  functional::register_linear(table);
  functional::register_losses(table);
  functional::register_margins(table);
  functional::register_norm_layers(table);
  functional::register_normalization(table);
  functional::register_padding(table);
  functional::register_pooling(table);
  functional::register_shuffles(table);
  register_recurrent(table);
}

}  // namespace rushlight
