// Safetensors files, in which most published model weights come.
//
//   safetensors::save({.tensors = {{"weight", weight}, {"bias", bias}}}, "model.safetensors");
//   Tensor loaded = safetensors::load("model.safetensors").at("weight");
#pragma once

#include <rushlight/tensor.h>

#include <map>
#include <string>

#pragma GCC visibility push(default)
namespace rushlight::safetensors {

struct Contents {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata{};

  /// The tensor of this name. If there is none, the error lists those that there are.
  [[nodiscard]] Tensor at(const std::string& name) const;
};

/// CPU tensors over a private mapping of the file: it is read on demand, and never written.
Contents load(const std::string& path);
/// Replaces the file only once the new one is complete. Tensors that share memory each get a copy.
void save(const Contents& contents, const std::string& path);

}  // namespace rushlight::safetensors
#pragma GCC visibility pop
