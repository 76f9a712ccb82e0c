// Whether two tensors have a byte in common, from their strides alone.
//
// Count upward from the lowest address of one, and downward from the highest of the other. They
// meet if some choice of 0 <= x[i] <= most[i] gives sum(step[i] * x[i]) == the distance between
// those ends. That is NP-hard in general, but views of real tensors take a few steps at any size.
#include <rushlight/views.h>

#include <algorithm>
#include <numeric>

#include "core/host.h"

namespace rushlight {
namespace {

struct Term {
  int64_t step;
  int64_t most;

  [[nodiscard]] int64_t reach() const { return step * most; }
};
using Terms = std::vector<Term>;

// Positions are counted in half bytes, which is the size of the smallest element.
struct Footprint {
  int64_t lowest;
  int64_t highest;
};

Footprint add_terms(const Tensor& tensor, Terms& terms) {
  const int64_t width = tensor.dtype() == quint4x2 ? 1 : 2 * tensor.element_size();
  const auto address = reinterpret_cast<intptr_t>(tensor.untyped_storage().address());
  const int64_t first = (2 * address) + (tensor.storage_offset() * width);
  Footprint footprint{first, first + width - 1};
  terms.push_back({1, width - 1});
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    const int64_t most = tensor.shape()[dim] - 1;
    if (most == 0 || tensor.stride()[dim] == 0) continue;
    const int64_t step = tensor.stride()[dim] * width;
    (step < 0 ? footprint.lowest : footprint.highest) += step * most;
    terms.push_back({std::abs(step), most});
  }
  return footprint;
}

// A term joins a finer one whose multiples fill the gaps between its own.
Terms merged(Terms terms) {
  std::ranges::sort(terms, {}, &Term::step);
  Terms kept;
  for (const Term& term : terms) {
    const auto finer = std::ranges::find_if(kept, [&term](const Term& other) {
      return term.step % other.step == 0 && term.step / other.step <= other.most + 1;
    });
    if (finer == kept.end()) {
      kept.push_back(term);
    } else {
      finer->most += term.reach() / finer->step;
    }
  }
  return kept;
}

// The x in [0, modulus) with factor * x == wanted, modulo a number that is coprime to the factor.
int64_t divide_modulo(int64_t wanted, int64_t factor, int64_t modulus) {
  int64_t inverse = 0;
  int64_t next_inverse = 1;
  for (int64_t a = modulus, b = factor % modulus; b != 0; a = std::exchange(b, a % b))
    inverse = std::exchange(next_inverse, inverse - (a / b * next_inverse));
  return static_cast<int64_t>(static_cast<__int128>(inverse + modulus) * wanted % modulus);
}

// The values of one term that leave a remainder within the others' reach, and a multiple of their
// common divisor.
struct Choices {
  int64_t first = 0;
  int64_t gap = 1;
  int64_t count = 0;
};

Choices choices_for(const Terms& terms, const Term& term, int64_t total) {
  int64_t reach = 0;
  int64_t divisor = 0;
  for (const Term& other : terms) {
    if (&other == &term) continue;
    reach += other.reach();
    divisor = std::gcd(divisor, other.step);
  }
  const int64_t common = std::gcd(divisor, term.step);
  if (total % common != 0) return {};
  const int64_t gap = std::max<int64_t>(divisor / common, 1);
  const int64_t residue = divide_modulo(total / common, term.step / common, gap);
  const int64_t least = (std::max<int64_t>(total - reach, 0) + term.step - 1) / term.step;
  const int64_t first = least + ((residue - (least % gap) + gap) % gap);
  const int64_t last = std::min(term.most, total / term.step);
  return {first, gap, first > last ? 0 : ((last - first) / gap) + 1};
}

// Tries each value of the term that has the fewest. With two terms left, any such value will do.
bool can_sum_to(Terms terms, int64_t total) {
  poll_interrupt();
  size_t tightest = 0;
  Choices choices = choices_for(terms, terms[0], total);
  if (terms.size() <= 2) return choices.count > 0;
  for (size_t i = 1; i < terms.size() && choices.count > 1; ++i) {
    if (const Choices other = choices_for(terms, terms[i], total); other.count < choices.count) {
      choices = other;
      tightest = i;
    }
  }
  const int64_t step = terms[tightest].step;
  terms.erase(terms.begin() + static_cast<ptrdiff_t>(tightest));
  for (int64_t i = 0; i < choices.count; ++i) {
    // From the middle, where sums are densest.
    const int64_t value = choices.first + ((i + (choices.count / 2)) % choices.count * choices.gap);
    if (can_sum_to(terms, total - (value * step))) return true;
  }
  return false;
}

}  // namespace

bool shares_memory(const Tensor& input, const Tensor& other) {
  const Storage& first = input.untyped_storage();
  const Storage& second = other.untyped_storage();
  // Two storages can hold the same bytes only if at least one of them wraps outside memory.
  if (&first != &second && !first.is_foreign() && !second.is_foreign()) return false;
  if (input.numel() == 0 || other.numel() == 0 || input.device() != other.device()) return false;
  Terms terms;
  const Footprint rising = add_terms(input, terms);
  const Footprint falling = add_terms(other, terms);
  if (rising.highest < falling.lowest || falling.highest < rising.lowest) return false;
  return can_sum_to(merged(std::move(terms)), falling.highest - rising.lowest);
}

}  // namespace rushlight
