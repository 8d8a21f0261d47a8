#include "values/budget.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <string_view>

#include "memgauge/error.hpp"
#include "model/size.hpp"
#include "system/system.hpp"

namespace memgauge::values {
namespace {

constexpr std::uint64_t float_pool_divisor = 4;
/// One tensor may take less than this part of the budget. By default that leaves out a 4,096 by
/// 4,096 matrix of 16-bit weights, so that loading a large model copies little.
constexpr std::uint64_t float_tensor_divisor = 32;
constexpr std::uint64_t integer_tensor_divisor = 2;

constexpr std::size_t sampled_bytes = 16 * kib;
/// A multiple of every element's size.
constexpr std::size_t whole_elements = 16;

/// Weights may lie in a mapped file, where each place that is read costs a seek.
std::shared_ptr<Bytes> sample_from(std::span<const std::byte> memory, DType dtype) {
  if (memory.size() <= sampled_bytes) return std::make_shared<Bytes>(memory.begin(), memory.end());
  const std::size_t places = dtype.is_floating() ? 1 : 64;
  auto sample = std::make_shared<Bytes>();
  for (std::size_t i = 0; i < places; ++i) {
    const auto part = memory.subspan(memory.size() / places / whole_elements * whole_elements * i,
                                     sampled_bytes / places);
    sample->insert(sample->end(), part.begin(), part.end());
  }
  return sample;
}

void cut_to_sample(Value& value, std::span<const std::byte> memory) {
  const auto sample = sample_from(memory, value.dtype);
  // Single bytes may be a storage of any type, whose elements must stay together.
  const bool may_be_other_type = value.dtype.size == 1 && sample->size() >= whole_elements;
  value.invention = {sample, may_be_other_type ? whole_elements : value.dtype.size};
  if (!value.is_uniform) value.origin = std::max(value.origin, Origin::over_budget);
  value.leave_pool();
  value.bytes.reset();
}

template <class Bits>
bool has_all_bits(std::span<const std::byte> memory, Bits exponent) {
  bool found = false;
  for (std::size_t at = 0; at + sizeof(Bits) <= memory.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &memory[at], sizeof bits);
    found |= (bits & exponent) == exponent;
  }
  return found;
}

/// Looks at the value's bytes, or else at its sample.
void find_non_finite(Value& value) {
  if (!value.dtype.is_floating() || (!value.bytes && !value.invention)) return;
  const Bytes& bytes = value.bytes ? *value.bytes : *value.invention->sample;
  // The mask for 16 bits serves both such types.
  value.has_non_finite =
      (value.dtype.size == 2 && has_all_bits<std::uint16_t>(bytes, 0x7c00U)) ||
      (value.dtype.size == 4 && has_all_bits<std::uint32_t>(bytes, 0x7f80'0000U)) ||
      (value.dtype.size == 8 && has_all_bits<std::uint64_t>(bytes, 0x7ffULL << 52U));
}

std::uint64_t hash_of_bytes(const Bytes& bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

std::uint64_t budget_from_environment() {
  constexpr const char* variable = "MEMGAUGE_VALUE_BUDGET";
  const auto text = system::environment_value(variable);
  try {
    // Less would leave no room for the samples that stand for large tensors.
    return text ? std::max(parse_size(*text), 4 * mib) : gib;
  } catch (const Error& error) {
    throw Error(std::string(variable) + ": " + error.what());
  }
}

std::uint64_t Budget::limit_for(DType dtype) const {
  return dtype.is_floating() ? bytes_ / float_pool_divisor : bytes_;
}

bool Budget::allows(DType dtype, std::uint64_t size) const {
  return size < bytes_ / (dtype.is_floating() ? float_tensor_divisor : integer_tensor_divisor);
}

void Budget::keep(Value& value, std::shared_ptr<Bytes> bytes) {
  value.leave_pool();
  Pool& pool = value.dtype.is_floating() ? floats_ : integers_;
  while (!pool.members.empty() && pool.bytes + bytes->size() > limit_for(value.dtype)) {
    // The oldest of the largest.
    Value& largest = *pool.members.lower_bound(pool.members.rbegin()->first)->second;
    cut_to_sample(largest, *largest.bytes);
  }
  pool.bytes += bytes->size();
  system::own_memory() += bytes->size();
  value.place = pool.members.emplace(bytes->size(), &value);
  value.pool = &pool;
  value.bytes = std::move(bytes);
  value.invention.reset();
}

ValuePtr Budget::snapshot(std::span<const std::byte> memory, DType dtype) {
  auto value = std::make_shared<Value>(memory.size(), dtype, Origin::known,
                                       hash_of_bytes(*sample_from(memory, dtype)));
  value->is_uniform = memory.size() == dtype.size && dtype.id != nullptr;
  if (allows(dtype, memory.size())) {
    keep(*value, std::make_shared<Bytes>(memory.begin(), memory.end()));
  } else {
    cut_to_sample(*value, memory);
  }
  find_non_finite(*value);
  return value;
}

void Budget::set_type(Value& value, DType dtype) {
  value.dtype = dtype;
  value.is_uniform = value.size == dtype.size;
  find_non_finite(value);
  if (!value.bytes) return;
  if (allows(dtype, value.size)) {
    keep(value, value.bytes);
  } else {
    cut_to_sample(value, *value.bytes);
  }
}

}  // namespace memgauge::values
