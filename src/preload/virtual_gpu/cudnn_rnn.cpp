// cuDNN's recurrent networks. The weights' layout is exact; the scratch spaces are estimates.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "preload/virtual_gpu/listener.hpp"
#include "preload/virtual_gpu/machine.hpp"

using namespace memgauge::virtual_gpu;

namespace {

using Size = std::size_t;

// `cudnnRNNMode_t`, `cudnnDataType_t` and `cudnnForwardMode_t`.
constexpr int lstm = 2;
constexpr int gru = 3;
constexpr int float_type = 0;
constexpr int double_type = 1;
constexpr int training = 1;

struct Network {
  int type = 0;
  Size gates = 1;
  Size directions = 1;
  Size input = 0;
  Size hidden = 0;
  Size output = 0;
  Size layers = 0;

  [[nodiscard]] Size item_size() const {
    if (type == double_type) return 8;
    return type == float_type ? 4 : 2;
  }

  /// Each gate has a matrix for the input and one for the state. A projection may follow.
  [[nodiscard]] Size matrix_count() const { return (2 * gates) + (output < hidden ? 1 : 0); }

  /// Rows and columns. `layer` counts each direction.
  [[nodiscard]] std::pair<Size, Size> shape(Size layer, Size matrix) const {
    if (matrix >= 2 * gates) return {output, hidden};
    if (matrix >= gates) return {hidden, output};
    return {hidden, layer < directions ? input : output * directions};
  }

  /// In items. All matrices come before all biases.
  [[nodiscard]] Size matrix_offset(Size layer, Size matrix) const {
    Size offset = 0;
    for (Size i = 0; i < (layer * matrix_count()) + matrix; ++i) {
      const auto [rows, columns] = shape(i / matrix_count(), i % matrix_count());
      offset += rows * columns;
    }
    return offset;
  }

  [[nodiscard]] Size bias_offset(Size layer, Size bias) const {
    return matrix_offset(layers * directions, 0) + (((layer * 2 * gates) + bias) * hidden);
  }
};

struct Batch {
  Size tokens = 0;
};

/// PyTorch reads these back with the real library, which needs no device for it.
int describe(void* descriptor, int type, Size rows, Size columns) {
  static auto* const set = reinterpret_cast<int (*)(void*, int, int, const int*, const int*)>(
      ::dlsym(::dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD), "cudnnSetTensorNdDescriptor"));
  const std::array shape{1, static_cast<int>(rows), static_cast<int>(columns)};
  const std::array strides{shape[1] * shape[2], shape[2], 1};
  return set == nullptr ? 1 : set(descriptor, type, 3, shape.data(), strides.data());
}

template <class Descriptor>
int create(Descriptor** made) {
  *made = new Descriptor{};
  return 0;
}

template <class Descriptor>
int destroy(Descriptor* descriptor) {
  delete descriptor;
  return 0;
}

}  // namespace

VIRTUAL_API int cudnnCreateRNNDescriptor(void** made) {
  return create(reinterpret_cast<Network**>(made));
}
VIRTUAL_API int cudnnDestroyRNNDescriptor(void* network) {
  return destroy(static_cast<Network*>(network));
}
VIRTUAL_API int cudnnCreateRNNDataDescriptor(void** made) {
  return create(reinterpret_cast<Batch**>(made));
}
VIRTUAL_API int cudnnDestroyRNNDataDescriptor(void* batch) {
  return destroy(static_cast<Batch*>(batch));
}

VIRTUAL_API int cudnnSetRNNDescriptor_v8(void* network, int /*algorithm*/, int cell, int /*biases*/,
                                         int bidirectional, int /*input_mode*/, int type,
                                         int /*precision*/, int /*math*/, int input, int hidden,
                                         int projection, int layers) {
  Size gates = cell == lstm ? 4 : 1;
  if (cell == gru) gates = 3;
  *static_cast<Network*>(network) = {type,
                                     gates,
                                     bidirectional != 0 ? 2U : 1U,
                                     static_cast<Size>(input),
                                     static_cast<Size>(hidden),
                                     static_cast<Size>(projection > 0 ? projection : hidden),
                                     static_cast<Size>(layers)};
  return 0;
}

VIRTUAL_API int cudnnSetRNNDataDescriptor(void* batch, int /*type*/, int /*layout*/,
                                          int /*longest*/, int count, int /*width*/,
                                          const int* lengths) {
  static_cast<Batch*>(batch)->tokens = std::accumulate(lengths, lengths + count, Size{0});
  return 0;
}

VIRTUAL_API int cudnnGetRNNWeightSpaceSize(void* /*handle*/, const void* descriptor, Size* bytes) {
  const auto& network = *static_cast<const Network*>(descriptor);
  *bytes = network.bias_offset(network.layers * network.directions, 0) * network.item_size();
  return 0;
}

VIRTUAL_API int cudnnGetRNNWeightParams(void* /*handle*/, const void* descriptor, int layer_number,
                                        Size /*bytes*/, const void* weights, int matrix_number,
                                        void* matrix_shape, void** matrix_at, void* bias_shape,
                                        void** bias_at) {
  const auto& network = *static_cast<const Network*>(descriptor);
  const auto layer = static_cast<Size>(layer_number);
  const auto matrix = static_cast<Size>(matrix_number);
  const auto place = [&](Size offset) {
    return handle_from<void*>(address_of(weights) + (offset * network.item_size()));
  };
  if (matrix_at != nullptr) *matrix_at = place(network.matrix_offset(layer, matrix));
  if (bias_at != nullptr) *bias_at = place(network.bias_offset(layer, matrix));
  const auto [rows, columns] = network.shape(layer, matrix);
  const int status =
      matrix_shape == nullptr ? 0 : describe(matrix_shape, network.type, rows, columns);
  return status != 0 || bias_shape == nullptr
             ? status
             : describe(bias_shape, network.type, network.hidden, 1);
}

/// The least that the arithmetic needs: one layer's gates to work in, and for the backward pass,
/// every layer's gates and state.
VIRTUAL_API int cudnnGetRNNTempSpaceSizes(void* /*handle*/, const void* descriptor, int mode,
                                          const void* batch, Size* workspace, Size* reserve) {
  const auto& network = *static_cast<const Network*>(descriptor);
  const Size states = static_cast<const Batch*>(batch)->tokens * network.directions *
                      network.hidden * network.item_size();
  const Size gates = states * network.gates;
  const Size kept = mode == training ? states * (network.gates + 2) * network.layers : 0;
  if (workspace != nullptr) *workspace = gates;
  if (reserve != nullptr) *reserve = kept;
  tell_estimate("cudnn_rnn", gates + kept);
  return 0;
}

VIRTUAL_API int cudnnDropoutGetStatesSize(void* /*handle*/, Size* bytes) {
  *bytes = Size{1} << 20U;
  return 0;
}
