// Sums of products over labelled dimensions, lowered to matmul.
#include <bitset>

#include "ops/support/dims.h"
#include "ops/support/shapes.h"

namespace rushlight {
namespace {

// A letter's label is its place among A to Z and then a to z. Those of an ellipsis follow, counted
// from its last dimension, which lines them up as broadcasting does.
constexpr int64_t kLetters = 52;
constexpr int64_t kLabels = 2 * kMaxDims;
constexpr size_t kMostOperands = 1024;
// Searching all of very many terms for the best pair would take longer than the products.
constexpr size_t kMostCandidates = 64;
using LabelSet = std::bitset<kLabels>;

LabelSet set_of(IntList labels) {
  LabelSet set;
  for (const int64_t label : labels) set.set(label);
  return set;
}

int64_t place_in(IntList labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

// Those of the labels that are in the set, in order.
Dims among(IntList labels, const LabelSet& set) {
  Dims kept;
  for (const int64_t label : labels) {
    if (set[label]) kept.push_back(label);
  }
  return kept;
}

// A tensor with a label for each dimension.
struct Term {
  Tensor tensor;
  Dims labels;

  [[nodiscard]] Dims places_of(IntList wanted) const {
    Dims places;
    for (const int64_t label : wanted) places.push_back(place_in(labels, label));
    return places;
  }
  // A view with the dimensions in this order, and one of size 1 for each label that it lacks.
  [[nodiscard]] Tensor arranged(IntList order) const {
    const LabelSet own = set_of(labels);
    const Dims present = among(order, own);
    Tensor result = IntList(present) == labels ? tensor : permute(tensor, places_of(present));
    for (int64_t place = 0; place < order.rank(); ++place) {
      if (!own[order[place]]) result = unsqueeze(result, place);
    }
    return result;
  }
};

class Contraction {
 public:
  // Autocast gives a `lower` dtype, which only matrix products take.
  Contraction(const char* op, std::vector<Term> terms, Dims output, std::optional<DType> lower = {})
      : op_(op), terms_(std::move(terms)), output_(std::move(output)), lower_(lower) {
    sizes_.fill(1);
    for (Term& term : terms_) {
      take_diagonals(term);
      measure(term);
      has_one_dtype_ = has_one_dtype_ && term.tensor.dtype() == terms_[0].tensor.dtype();
    }
    for (Term& term : terms_) drop_single_entries(term);
    for (size_t i = 0; i < terms_.size(); ++i) sum_unneeded(terms_[i], needed_beyond(i, i));
  }

  Tensor result() {
    while (terms_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      terms_[first] = multiply(terms_[first], terms_[second], needed_beyond(first, second));
      terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(second));
    }
    return permute(terms_[0].tensor, terms_[0].places_of(output_));
  }

 private:
  // The labels of tensordot have no letters.
  [[nodiscard]] std::string subscript_note(int64_t label) const {
    if (std::string_view(op_) != "einsum") return "";
    if (label >= kLetters) return " (within '...')";
    constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    return join({" (subscript '", kAlphabet.substr(label, 1), "')"});
  }

  void take_diagonals(Term& term) const {
    for (int64_t later = 0; later < std::ssize(term.labels); ++later) {
      const int64_t first = place_in(term.labels, term.labels[later]);
      if (first == later) continue;
      if (term.tensor.size(first) != term.tensor.size(later))
        fail(op_, ": a subscript is repeated for dimensions whose sizes don't match: ",
             term.tensor.size(first), " and ", term.tensor.size(later),
             subscript_note(term.labels[later]));
      term.tensor = movedim(diagonal(term.tensor, 0, first, later), -1, first);
      term.labels.erase_at(later--);
    }
  }

  void measure(const Term& term) {
    for (size_t dim = 0; dim < term.labels.size(); ++dim) {
      const int64_t size = term.tensor.shape()[dim];
      int64_t& known = sizes_[term.labels[dim]];
      if (size != 1 && known != 1 && size != known)
        fail(op_, ": dimension ", dim, subscript_note(term.labels[dim]),
             " of the operand of shape ", term.tensor.shape(), " does not broadcast with the size ",
             known, " of the one that it is matched with");
      if (size != 1) known = size;
    }
  }

  // A dimension of size 1 stays only if the output has it so.
  void drop_single_entries(Term& term) const {
    const LabelSet kept = set_of(output_);
    for (int64_t dim = std::ssize(term.labels) - 1; dim >= 0; --dim) {
      const int64_t label = term.labels[dim];
      if (term.tensor.size(dim) != 1 || (sizes_[label] == 1 && (kept[label] || terms_.size() == 1)))
        continue;
      term.tensor = squeeze(term.tensor, dim);
      term.labels.erase_at(dim);
    }
  }

  static void sum_unneeded(Term& term, const LabelSet& needed) {
    const Dims dims = term.places_of(among(term.labels, ~needed));
    if (!dims.empty()) term = {sum(term.tensor, IntList(dims)), among(term.labels, needed)};
  }

  // The labels of the output, and of the terms other than these.
  [[nodiscard]] LabelSet needed_beyond(size_t first, size_t second) const {
    LabelSet needed = set_of(output_);
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != first && i != second) needed |= set_of(terms_[i].labels);
    }
    return needed;
  }

  // The pair that takes the fewest multiplications. Outer products only grow, so they come last.
  [[nodiscard]] std::pair<size_t, size_t> cheapest_pair() const {
    std::pair<size_t, size_t> best{0, 1};
    if (lower_) return best;  // the order decides the dtype, and this is PyTorch's
    std::optional<std::pair<bool, double>> lowest;
    const size_t candidates = std::min(terms_.size(), kMostCandidates);
    for (size_t first = 0; first < candidates; ++first) {
      const LabelSet own = set_of(terms_[first].labels);
      for (size_t second = first + 1; second < candidates; ++second) {
        std::pair cost{true, static_cast<double>(terms_[first].tensor.numel())};
        for (const int64_t label : terms_[second].labels) {
          cost.first = cost.first && !own[label];
          cost.second *= own[label] ? 1 : static_cast<double>(sizes_[label]);
        }
        if (lowest && cost >= *lowest) continue;
        lowest = cost;
        best = {first, second};
      }
    }
    return best;
  }

  [[nodiscard]] Dims shape_of(IntList labels) const {
    Dims shape;
    for (const int64_t label : labels) shape.push_back(sizes_[label]);
    return shape;
  }

  // The term as a stack of matrices.
  [[nodiscard]] Tensor as_stack(const Term& term, IntList batch, IntList rows,
                                IntList columns) const {
    Dims shape;
    for (const IntList group : {batch, rows, columns})
      shape.push_back(checked_numel(op_, shape_of(group)));
    return reshape(term.arranged(joined(batch, rows, columns)),
                   IntList(shape).after(batch.empty() ? 1 : 0));
  }

  [[nodiscard]] Term multiply(Term left, Term right, const LabelSet& needed) const {
    const LabelSet shared = set_of(left.labels) & set_of(right.labels);
    const Dims summed = among(left.labels, shared & ~needed);
    // The last product takes the output's order, so that the result is contiguous if it can be.
    const Dims order = terms_.size() == 2
                           ? output_
                           : among(joined(left.labels, among(right.labels, ~shared)), needed);
    if (summed.empty()) return {left.arranged(order) * right.arranged(order), order};

    for (Tensor* operand : {&left.tensor, &right.tensor}) {
      if (lower_ && operand->is_floating_point() && operand->dtype() != float64)
        *operand = operand->to(*lower_);
    }
    // Summing alone has made an integer operand int64.
    if (has_one_dtype_ && left.tensor.dtype() != right.tensor.dtype()) {
      left.tensor = left.tensor.long_();
      right.tensor = right.tensor.long_();
    }
    check_same_dtype(op_, left.tensor, right.tensor);
    const Dims unshared = among(order, ~shared);
    if (!unshared.empty() && !set_of(left.labels)[unshared[0]]) std::swap(left, right);
    const Dims batch = among(order, shared);
    const Dims rows = among(unshared, set_of(left.labels));
    const Dims columns = among(unshared, set_of(right.labels));
    const Tensor product =
        matmul(as_stack(left, batch, rows, summed), as_stack(right, batch, summed, columns));
    const Dims labels = joined(batch, rows, columns);
    return {view(product, shape_of(labels)), labels};
  }

  const char* op_;
  std::vector<Term> terms_;
  Dims output_;
  std::optional<DType> lower_;
  std::array<int64_t, kLabels> sizes_{};
  bool has_one_dtype_ = true;
};

// The subscripts of one operand, or of the output.
struct Subscripts {
  Dims letters;
  std::optional<size_t> ellipsis;  // how many letters come before it

  explicit Subscripts(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char symbol = text[i];
      if (symbol >= 'A' && symbol <= 'Z') {
        letters.push_back(symbol - 'A');
      } else if (symbol >= 'a' && symbol <= 'z') {
        letters.push_back((kLetters / 2) + symbol - 'a');
      } else if (text.substr(i).starts_with("...") && !ellipsis) {
        ellipsis = letters.size();
        i += 2;
      } else if (symbol != ' ') {
        fail("einsum: invalid subscripts '", text,
             "': they must be letters, with at most one ellipsis");
      }
    }
  }

  [[nodiscard]] Dims labels(int64_t ellipsis_rank) const {
    Dims all = letters;
    for (int64_t back = 0; ellipsis && back < ellipsis_rank; ++back)
      all.insert_at(*ellipsis, kLetters + back);
    return all;
  }
};

// Without an arrow: the ellipsis, and then the letters that appear once, in order.
Subscripts implicit_output(const std::array<int64_t, kLetters>& uses) {
  Subscripts output("...");
  for (int64_t letter = 0; letter < kLetters; ++letter) {
    if (uses[letter] == 1) output.letters.push_back(letter);
  }
  return output;
}

Tensor contract(std::string_view equation, TensorList operands, std::optional<DType> lower) {
  if (operands.empty()) fail<ValueError>("einsum: needs an equation and at least one operand");
  if (operands.size() > kMostOperands)
    fail("einsum: takes at most ", kMostOperands, " operands, not ", operands.size(),
         "; contract them in groups");
  const size_t arrow = equation.find("->");
  std::string_view inputs = equation.substr(0, arrow);
  if (const int64_t count = std::ranges::count(inputs, ',') + 1; count != std::ssize(operands))
    fail("einsum: the equation '", equation, "' has ", count, " operands, but ", operands.size(),
         " were provided");
  std::vector<Term> terms;
  std::array<int64_t, kLetters> uses{};
  int64_t ellipsis_rank = 0;
  for (const Tensor& operand : operands) {
    const std::string_view text = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(text.size() + 1, inputs.size()));
    const Subscripts subscripts(text);
    const int64_t unnamed = operand.dim() - std::ssize(subscripts.letters);
    if (unnamed < 0 || (unnamed > 0 && !subscripts.ellipsis))
      fail("einsum: the number of subscripts in '", text, "' does not match the dimensions of ",
           "operand ", terms.size(), ", whose shape is ", operand.shape());
    for (const int64_t letter : subscripts.letters) ++uses[letter];
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    terms.push_back({operand, subscripts.labels(unnamed)});
  }
  const Subscripts output = arrow == std::string_view::npos
                                ? implicit_output(uses)
                                : Subscripts(equation.substr(arrow + 2));
  for (const int64_t letter : output.letters) {
    if (std::exchange(uses[letter], 0) == 0)
      fail("einsum: each output subscript of '", equation,
           "' must appear there once, and also in an operand");
  }
  return Contraction("einsum", std::move(terms), output.labels(ellipsis_rank), lower).result();
}

bool is_all_summed(const Arg& operand, const Arg& dims) {
  int64_t summed = 1;
  for (const int64_t dim : dims.ints) summed *= operand.operand.tensor().size(dim);
  return summed == operand.operand.tensor().numel();
}

// PyTorch takes one number as a dot product, which the CPU does not lower.
Casts cast_for_tensordot(const Arg* args) {
  const bool is_dot = is_all_summed(args[0], args[2]) && is_all_summed(args[1], args[3]);
  return {is_dot ? Precision::Unchanged : Precision::Lower, Precision::Widest};
}

}  // namespace

Tensor einsum(std::string_view equation, TensorList operands) {
  return contract(equation, operands, {});
}

Tensor tensordot(const Tensor& a, const Tensor& b, IntList dims_a, IntList dims_b) {
  if (dims_a.size() != dims_b.size())
    fail("tensordot: the lists of dimensions ", dims_a, " and ", dims_b, " differ in length");
  check_same_dtype("tensordot", a, b);
  DimSet::of("tensordot", dims_a, a.dim());
  DimSet::of("tensordot", dims_b, b.dim());
  Term left{a, {}};
  Term right{b, {}};
  for (int64_t dim = 0; dim < a.dim(); ++dim) left.labels.push_back(dim);
  for (int64_t dim = 0; dim < b.dim(); ++dim) right.labels.push_back(kMaxDims + dim);
  for (size_t i = 0; i < dims_a.size(); ++i)
    right.labels[existing_dim("tensordot", b, dims_b[i])] = existing_dim("tensordot", a, dims_a[i]);
  const Dims output =
      among(joined(left.labels, right.labels), set_of(left.labels) ^ set_of(right.labels));
  return Contraction("tensordot", {left, right}, output).result().to(a.dtype()).contiguous();
}

void register_einsum(OpTable& table) {
  table.add("_einsum(equation, operands, lower=None)", contract,
            kFunction | kLowerOnGpu | kOwnOnCpu, "");
  table.add("_tensordot(a, b, dims_a, dims_b)", tensordot, kFactory, "").choose_casts =
      cast_for_tensordot;
}

}  // namespace rushlight
