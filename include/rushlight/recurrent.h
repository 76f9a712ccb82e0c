// Recurrent layers and their cells.
#pragma once

#include <rushlight/tensor.h>

#include <utility>

#pragma GCC visibility push(default)
namespace rushlight {

struct RecurrentOptions {
  bool has_biases = true;
  int64_t num_layers = 1;
  /// Applied between layers, if `train`.
  double dropout = 0;
  bool train = false;
  bool bidirectional = false;
  bool batch_first = false;
  /// If defined, the input is packed: its rows are the steps in order, of this many sequences each.
  Tensor batch_sizes{};
};

struct RecurrentResult {
  Tensor output;
  Tensor h_n;
};

struct LstmResult {
  Tensor output;
  Tensor h_n;
  Tensor c_n;
};

// The input is [steps, batch, features], and a state is [layers * directions, batch, size]. For
// each layer and direction, `params` has the input weights, the hidden weights, their biases if
// there are any, and then an LSTM's projection if its hidden state is narrower than its cell state.

/// `hx` is the hidden state and the cell state.
LstmResult lstm(const Tensor& input, TensorList hx, TensorList params,
                const RecurrentOptions& options = {});
RecurrentResult gru(const Tensor& input, const Tensor& hx, TensorList params,
                    const RecurrentOptions& options = {});
RecurrentResult rnn_tanh(const Tensor& input, const Tensor& hx, TensorList params,
                         const RecurrentOptions& options = {});
RecurrentResult rnn_relu(const Tensor& input, const Tensor& hx, TensorList params,
                         const RecurrentOptions& options = {});

// One step: the next state, from an input of [batch, features] and states of [batch, size].

std::pair<Tensor, Tensor> lstm_cell(const Tensor& input, TensorList hx, const Tensor& w_ih,
                                    const Tensor& w_hh, const OptionalTensor& b_ih = {},
                                    const OptionalTensor& b_hh = {});
Tensor gru_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                const OptionalTensor& b_ih = {}, const OptionalTensor& b_hh = {});
Tensor rnn_tanh_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const OptionalTensor& b_ih = {}, const OptionalTensor& b_hh = {});
Tensor rnn_relu_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const OptionalTensor& b_ih = {}, const OptionalTensor& b_hh = {});

}  // namespace rushlight
#pragma GCC visibility pop
