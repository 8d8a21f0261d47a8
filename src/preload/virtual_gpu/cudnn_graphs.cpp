// cuDNN's graph interface, through which PyTorch runs convolutions and attention.
//
// A convolution has two engines: the usual one, which needs a workspace, and one that needs none.
// PyTorch takes the second when it cannot allocate for the first, as it does on a real GPU.
#include <algorithm>
#include <array>
#include <span>

#include "preload/virtual_gpu/estimates.hpp"
#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

/// `cudnnBackendAttributeName_t`.
enum Attribute : std::uint16_t {
  heuristic_graph = 201,
  heuristic_results = 202,
  config_engine = 300,
  config_workspace = 303,
  config_shared_memory = 304,
  plan_config = 401,
  plan_workspace = 402,
  forward_weights = 703,
  forward_input = 704,
  forward_output = 705,
  data_gradient_weights = 709,
  data_gradient_result = 710,
  data_gradient_source = 711,
  weight_gradient_result = 715,
  weight_gradient_input = 716,
  weight_gradient_source = 717,
  graph_operations = 801,
  tensor_type = 901,
  tensor_shape = 902,
  tensor_strides = 903,
  engine_graph = 1300,
  engine_index = 1301
};

// `cudnnBackendAttributeType_t` and `cudnnDataType_t`.
constexpr int integer_type = 3;
constexpr int float_type = 0;
constexpr int half_type = 2;
constexpr int bfloat16_type = 9;

constexpr int first_with_tensor_cores = 70;
constexpr int first_with_tf32 = 80;

/// Of any kind. Each copies what it needs from those that it is given, which may then be destroyed.
struct Descriptor {
  // A tensor.
  int type = float_type;
  std::uint64_t elements = 1;
  std::int64_t channels = 1;
  std::int64_t channel_stride = 1;
  // An operation, and all that is made from it.
  std::uint64_t workspace = 0;
  bool is_converted = false;
  std::int64_t engine = 0;

  [[nodiscard]] std::uint64_t workspace_of_engine() const {
    return is_converted && engine == 0 ? workspace : 0;
  }
};

std::uint64_t copied_bytes(const Descriptor& tensor, bool is_result) {
  const auto copies = [is_result](estimate::ConvolutionCopies rule, int first_capability) {
    return settings().capability() >= first_capability && (is_result ? rule.result : rule.sources);
  };
  if (tensor.type == half_type || tensor.type == bfloat16_type) {
    return copies(estimate::half_precision_convolution, first_with_tensor_cores)
               ? 2 * tensor.elements
               : 0;
  }
  return tensor.type == float_type && copies(estimate::tf32_convolution, first_with_tf32)
             ? 4 * tensor.elements
             : 0;
}

void add_tensor(Descriptor& operation, int role, const Descriptor& tensor) {
  operation.workspace +=
      copied_bytes(tensor, role == forward_output || role == data_gradient_result ||
                               role == weight_gradient_result);
  const bool is_weight =
      role == forward_weights || role == data_gradient_weights || role == weight_gradient_result;
  operation.is_converted |= !is_weight && tensor.channels > 1 && tensor.channel_stride != 1;
}

std::int64_t list_engines(const Descriptor& heuristic, std::span<Descriptor* const> configs) {
  const std::size_t engines = heuristic.workspace_of_engine() > 0 ? 2 : 1;
  for (std::size_t i = 0; i < std::min(engines, configs.size()); ++i) {
    *configs[i] = heuristic;
    configs[i]->engine = static_cast<std::int64_t>(i);
  }
  return static_cast<std::int64_t>(configs.empty() ? engines : std::min(engines, configs.size()));
}

}  // namespace

VIRTUAL_API int cudnnBackendCreateDescriptor(int /*type*/, void** descriptor) {
  *descriptor = new Descriptor;
  return 0;
}

VIRTUAL_API int cudnnBackendDestroyDescriptor(void* descriptor) {
  delete static_cast<Descriptor*>(descriptor);
  return 0;
}

VIRTUAL_API int cudnnBackendSetAttribute(void* descriptor, int name, int /*type*/,
                                         std::int64_t count, const void* values) {
  if (count <= 0) return 0;
  auto& self = *static_cast<Descriptor*>(descriptor);
  const std::span numbers(static_cast<const std::int64_t*>(values),
                          static_cast<std::size_t>(count));
  const std::span others(static_cast<const Descriptor* const*>(values), numbers.size());
  switch (name) {
    case tensor_type:
      self.type = *static_cast<const int*>(values);
      break;
    case tensor_shape:
      for (const std::int64_t size : numbers) self.elements *= static_cast<std::uint64_t>(size);
      self.channels = count > 1 ? numbers[1] : 1;
      break;
    case tensor_strides:
      self.channel_stride = count > 1 ? numbers[1] : 1;
      break;
    case forward_weights:
    case forward_input:
    case forward_output:
    case data_gradient_weights:
    case data_gradient_result:
    case data_gradient_source:
    case weight_gradient_result:
    case weight_gradient_input:
    case weight_gradient_source:
      add_tensor(self, name, *others[0]);
      break;
    case graph_operations:
      self = **std::ranges::max_element(others, {}, &Descriptor::workspace_of_engine);
      break;
    case heuristic_graph:
    case engine_graph:
      self.workspace = others[0]->workspace;
      self.is_converted = others[0]->is_converted;
      break;
    case config_engine:
    case plan_config:
      self = *others[0];
      break;
    case engine_index:
      self.engine = numbers[0];
      break;
    default:
      break;
  }
  return 0;
}

/// An engine has no knobs or notes.
VIRTUAL_API int cudnnBackendGetAttribute(void* descriptor, int name, int type, std::int64_t wanted,
                                         std::int64_t* count, void* values) {
  const auto& self = *static_cast<const Descriptor*>(descriptor);
  const std::span others(static_cast<Descriptor* const*>(values),
                         values == nullptr ? 0 : static_cast<std::size_t>(wanted));
  std::int64_t found = type == integer_type ? 1 : 0;
  if (name == heuristic_results) {
    found = list_engines(self, others);
  } else if (others.empty()) {
    // It only asks how many there are.
  } else if (name == config_engine) {
    *others[0] = self;
    found = 1;
  } else if (name == config_shared_memory) {
    *static_cast<std::int32_t*>(values) = 0;
  } else if (name == plan_workspace || name == config_workspace) {
    *static_cast<std::uint64_t*>(values) = self.workspace_of_engine();
  } else if (type == integer_type) {
    *static_cast<std::int64_t*>(values) = name == engine_index ? self.engine : 0;
  }
  if (count != nullptr) *count = found;
  return 0;
}

VIRTUAL_API int cudnnBackendExecute(void* /*handle*/, const void* plan) {
  // Also where none is given: the real library may want one of about this size.
  tell_estimate("cudnn", static_cast<const Descriptor*>(plan)->workspace);
  return 0;
}
