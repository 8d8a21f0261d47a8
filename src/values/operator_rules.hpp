#pragma once

#include <cstdint>
#include <string_view>

// What the operator layer does with each of PyTorch's operators.
namespace memgauge::values {

/// What an operator's schema and tags say.
struct OperatorFacts {
  /// "aten::add_", and "Tensor".
  std::string_view name{};
  std::string_view overload{};
  bool is_view = false;
  bool is_pointwise = false;
  bool is_random = false;
  bool has_dynamic_shape = false;
  bool returns_data = false;
  /// It has no kernel of its own, and only calls other operators.
  bool is_composite = false;
  bool has_cpu_kernel = true;
};

enum class Handling : std::uint8_t {
  /// It changes no bytes.
  view,
  /// Only the operators and kernels that it calls are followed.
  wrapper,
  /// It returns uninitialised memory.
  allocation,
  /// The CPU computes it, if its result is ever needed.
  cheap,
  /// The same, but only for small tensors, because its cost grows faster than their size.
  cheap_if_small,
  /// A matrix product, convolution or attention.
  product,
  /// The CPU cannot compute it.
  gpu_only,
  /// It returns a Python number.
  read
};

/// How to invent the result of an operator that is not computed.
enum class Result : std::uint8_t {
  /// Elements such as its first input has.
  like_input,
  /// Run it on a sample of each input.
  elementwise,
  /// The same for a reduction to one element.
  summary,
  sum,
  /// Elements of its input, and their indexes along a dimension.
  choice,
  probabilities,
  log_probabilities,
  positive
};

struct OperatorRule {
  Handling handling = Handling::cheap;
  Result result = Result::like_input;
  bool is_random = false;
  /// It only moves elements, perhaps to another device or type.
  bool is_copy = false;
  /// It takes only the shape and type of its tensors, or only the type.
  bool ignores_values = false;
  bool ignores_shape = false;
  /// It writes its first argument without reading it.
  bool overwrites = false;
  /// `torch.tensor` calls it on what it has uploaded.
  bool reveals_type = false;
  bool writes_zeros = false;
  /// Its last two tensors are multiplied.
  bool is_matrix_product = false;
  /// It works through lists of tensors, as optimizers do.
  bool is_update = false;
  /// It tests for NaN or infinity, or may be part of such a test.
  bool tests_finiteness = false;
  bool tests_equality = false;
  /// Its GPU code reads the length of its result back from the GPU.
  bool reads_length = false;
  /// Its GPU code calls operators that read from the GPU: always, or if it is given a mask.
  bool calls_readers = false;
  bool takes_masks = false;
  /// The size of its result comes from a tensor on the CPU, or from a scale.
  bool takes_lengths = false;
  bool is_composite = false;
  /// Its last result is a solver's status, where zero means success.
  bool returns_status = false;
  /// It has one result, and is among those that initialise and convert weights.
  bool may_be_skipped = false;
};

OperatorRule rule_for(const OperatorFacts& facts);

/// By the argument's name in the schema, and its type there: "int", "List[int]", "number".
bool is_size_argument(const OperatorFacts& facts, std::string_view name, std::string_view type);

/// `is_declared` is whether the schema says so.
bool is_written_argument(const OperatorFacts& facts, std::string_view name, bool is_declared);

}  // namespace memgauge::values
