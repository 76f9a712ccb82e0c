// Generators, and the state of the default ones.
#include <rushlight/accelerator.h>

#include "ops/random/random.h"
#include "ops/table.h"

namespace rushlight {
namespace {
constexpr uint64_t kFirstSeed = 67280421310721;  // as in PyTorch
}  // namespace

Generator::Generator(Device device) : Generator(default_generator(device).clone_state()) {
  manual_seed(kFirstSeed);
}

Generator default_generator(Device device) {
  Backend& backend = bare_backend(device);
  // Backends last as long as the process, so this handle owns nothing.
  return {backend.device(), {std::shared_ptr<void>(), &backend.random_stream()}};
}

const Generator& Generator::manual_seed(uint64_t seed) const {
  stream_->seed(seed);
  return *this;
}

uint64_t Generator::seed() const {
  const uint64_t value = unpredictable_seed();
  manual_seed(value);
  return value;
}

uint64_t Generator::initial_seed() const { return stream_->initial_seed(); }
Generator Generator::clone_state() const { return {device_, stream_->clone()}; }

Tensor Generator::get_state() const {
  const std::vector<uint8_t> bytes = stream_->state();
  Tensor state = allocate("get_state", cpu_backend(), std::ssize(bytes), uint8);
  std::ranges::copy(bytes, state.data_ptr<uint8_t>());
  return state;
}

void Generator::set_state(const Tensor& state) const {
  if (state.dtype() != uint8 || !state.is_cpu()) {
    fail<TypeError>("set_state: RNG state must be a torch.ByteTensor on the CPU, not ",
                    state.dtype(), " on ", state.device(), "; pass what get_state() gave");
  }
  stream_->set_state(state.tolist<uint8_t>());
}

RandomStream& stream_for(const char* op, const Tensor& tensor, const Generator* generator) {
  Backend& backend = backend_of(tensor);
  if (generator == nullptr || tensor.is_meta()) return backend.random_stream();
  if (const Device type{backend.device().type}; generator->device().type != type.type) {
    fail(op, ": Expected a '", type, "' device type for generator but found '", generator->device(),
         "'; make it with Generator(device='", type, "')");
  }
  return backend.drawing_from(generator->stream());
}

void manual_seed(uint64_t seed) {
  default_generator().manual_seed(seed);
  manual_seed_all(DeviceType::Cuda, seed);
  manual_seed_all(DeviceType::OpenCl, seed);
}

uint64_t seed() {
  const uint64_t value = unpredictable_seed();
  manual_seed(value);
  return value;
}

uint64_t initial_seed() { return default_generator().initial_seed(); }
Tensor get_rng_state() { return default_generator().get_state(); }
void set_rng_state(const Tensor& state) { default_generator().set_state(state); }

void register_generators(OpTable& table) {
  table.add(
      "initial_seed()", [] { return initial_seed(); }, kFunction,
      "The seed that the CPU's random stream last started from.");
  table.add(
      "seed()", seed, kFunction,
      "Restarts every device's random stream from an unpredictable seed, and returns that seed.");
  table.add("get_rng_state()", get_rng_state, kFunction | kUnseen,
            "The state of the CPU's random stream, as bytes that PyTorch can also read.");
  table.add("set_rng_state(new_state)", set_rng_state, kFunction | kUnseen,
            "Takes the CPU's random stream back to a state from get_rng_state.");
}

}  // namespace rushlight
