// Safetensors files.
#include <rushlight/safetensors.h>
#include <unistd.h>

#include <filesystem>

#include "harness.h"

using namespace rushlight;

TEST(safetensors_round_trip) {
  const std::string path = std::filesystem::temp_directory_path() /
                           ("rushlight-" + std::to_string(getpid()) + ".safetensors");
  safetensors::save({{{"weight", arange(4).view({2, 2}).T()}}, {{"format", "pt"}}}, path);
  const safetensors::Contents loaded = safetensors::load(path);
  std::filesystem::remove(path);
  CHECK_VALUES(loaded.at("weight"), {{0, 2}, {1, 3}});
  CHECK_THROWS(IndexError, "'bias' among [weight]", loaded.at("bias"));
  CHECK(loaded.metadata.at("format") == "pt");
  CHECK_THROWS(Error, "cannot read", safetensors::load(path));
}
