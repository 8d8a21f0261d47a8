#include "values/operator_rules.hpp"

#include <algorithm>
#include <initializer_list>

#include "model/text.hpp"

namespace memgauge::values {
namespace {

using Names = std::initializer_list<std::string_view>;

constexpr std::string_view aten = "aten::";

bool is_among(std::string_view name, Names names) {
  return std::ranges::find(names, name) != names.end();
}

/// Without the namespace, and without the underscores of private and in-place forms.
std::string_view stem_of(std::string_view name) {
  name.remove_prefix(name.rfind(':') + 1);
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return name.substr(0, name.find_last_not_of('_') + 1);
}

bool has_word(std::string_view stem, Names words) {
  return std::ranges::any_of(split(stem, '_'),
                             [words](std::string_view word) { return is_among(word, words); });
}

bool is_fill(std::string_view stem) {
  return is_among(stem, {"zeros", "ones", "full", "fill", "zero", "scalar_tensor"}) ||
         stem.starts_with("new_") || stem.ends_with("_like");
}

bool is_draw(std::string_view stem) {
  return is_among(stem, {"rand", "randn", "randint", "normal", "uniform", "random", "bernoulli",
                         "exponential", "geometric", "cauchy", "log_normal"});
}

bool is_copy(std::string_view stem) {
  return is_among(stem, {"copy", "to_copy", "clone", "lift_fresh_copy"});
}

Handling handling_of(const OperatorFacts& facts, std::string_view stem) {
  if (!facts.name.starts_with(aten) || facts.is_composite) return Handling::wrapper;
  // Such a tensor is made of plain ones.
  if (has_word(stem, {"sparse", "nested"})) return Handling::wrapper;
  if (facts.is_view || is_among(stem, {"unsafe_view", "record_stream"})) return Handling::view;
  if (facts.returns_data) return Handling::read;
  if (has_word(stem, {"empty"})) return Handling::allocation;
  if (has_word(stem, {"mm", "bmm", "addmm", "addbmm", "baddbmm", "mv", "addmv", "matmul", "linear",
                      "trilinear", "convolution", "conv", "conv2d", "conv3d", "attention",
                      "transformer", "rnn"})) {
    return Handling::product;
  }
  if (!facts.has_cpu_kernel) return Handling::gpu_only;
  const bool is_superlinear =
      has_word(stem, {"linalg", "cholesky", "solve", "fft", "cdist", "pdist", "dist", "ctc"});
  return is_superlinear && !has_word(stem, {"norm", "cross"}) ? Handling::cheap_if_small
                                                              : Handling::cheap;
}

Result result_of(const OperatorFacts& facts, std::string_view stem) {
  if (facts.is_pointwise || is_fill(stem) || is_draw(stem) || is_copy(stem)) {
    return Result::elementwise;
  }
  if (facts.overload.empty() && is_among(stem, {"all", "any", "is_all_true", "is_any_true", "max",
                                                "min", "mean", "median"})) {
    return Result::summary;
  }
  if (is_among(stem, {"sum", "nansum", "count_nonzero"})) return Result::sum;
  if (is_among(stem, {"argmax", "argmin", "max", "min", "topk", "sort", "multinomial", "kthvalue",
                      "median", "mode"})) {
    return Result::choice;
  }
  if (is_among(stem, {"softmax", "safe_softmax"})) return Result::probabilities;
  if (stem == "log_softmax") return Result::log_probabilities;
  const bool is_distance = has_word(stem, {"loss", "entropy", "var", "std", "cdist", "pdist"}) ||
                           is_among(stem, {"norm", "linalg_vector_norm", "foreach_norm"});
  return is_distance && !has_word(stem, {"backward"}) ? Result::positive : Result::like_input;
}

}  // namespace

OperatorRule rule_for(const OperatorFacts& facts) {
  const std::string_view stem = stem_of(facts.name);
  OperatorRule rule{handling_of(facts, stem), result_of(facts, stem), facts.is_random};
  rule.is_copy = is_copy(stem);
  rule.ignores_shape = stem.starts_with("new_");
  rule.ignores_values = rule.ignores_shape || stem.ends_with("_like");
  rule.overwrites = rule.is_copy || is_fill(stem) || is_draw(stem);
  rule.reveals_type = stem == "lift_fresh";
  rule.writes_zeros = has_word(stem, {"zero", "zeros"}) && is_fill(stem);
  rule.is_matrix_product = is_among(stem, {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv"});
  rule.is_update = has_word(stem, {"foreach", "fused"});
  rule.tests_finiteness = is_among(stem, {"isnan", "isinf", "isposinf", "isneginf"});
  rule.tests_equality = is_among(stem, {"eq", "ne", "equal"});
  rule.reads_length = stem == "nonzero" || stem.starts_with("unique");
  rule.takes_masks = is_among(stem, {"index", "index_put", "index_put_impl", "unsafe_index_put"});
  rule.takes_lengths = stem == "pack_padded_sequence" || has_word(stem, {"upsample"});
  rule.calls_readers = (facts.has_dynamic_shape && !rule.reads_length && !rule.takes_masks) ||
                       is_among(stem, {"isin", "histc", "linspace", "logspace", "segment_reduce",
                                       "linalg_matrix_exp"});
  rule.is_composite = facts.is_composite;
  rule.returns_status = stem.starts_with("linalg_") && stem.ends_with("_ex");
  rule.may_be_skipped = facts.is_pointwise || rule.is_copy || is_draw(stem) ||
                        is_among(stem, {"cat", "stack", "pin_memory"});
  return rule;
}

bool is_size_argument(const OperatorFacts& facts, std::string_view name, std::string_view type) {
  if (stem_of(facts.name) == "arange") return is_among(name, {"start", "end"});
  return is_among(type, {"int", "Optional[int]", "List[int]", "Optional[List[int]]"}) &&
         !has_word(name, {"dim", "dim0", "dim1", "dim2", "dims", "index", "idx", "reduction", "low",
                          "high", "diagonal", "shifts"});
}

bool is_written_argument(const OperatorFacts& facts, std::string_view name, bool is_declared) {
  // Gradients are invented, and so finite: `GradScaler`'s flag keeps its known zero.
  if (name == "found_inf") return false;
  // Batch norm's schemas leave these out.
  return is_declared ||
         (name.starts_with("running_") && !has_word(stem_of(facts.name), {"backward", "no"}));
}

}  // namespace memgauge::values
