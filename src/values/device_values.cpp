#include "values/device_values.hpp"

#include <algorithm>

#include "model/ids.hpp"
#include "model/size.hpp"

namespace memgauge::values {
namespace {

/// A longer chain of waiting calls is computed or invented, which bounds memory and recursion.
constexpr std::uint32_t longest_chain = 256;
/// Products over so short a dimension, such as rotations and outer products, cost no more than
/// elementwise operators.
constexpr std::uint64_t longest_cheap_product = 4;
/// Elements in all tensors of a `cheap_if_small` operator.
constexpr std::uint64_t most_superlinear = 1U << 14U;

constexpr std::uint64_t least_large_copy = 1 * mib;

ValuePtr zeros(std::uint64_t size, DType dtype) {
  auto value = std::make_shared<Value>(size, dtype, Origin::known);
  value->is_uniform = value->is_zero = true;
  return value;
}

void replace_by_zeros(Operand& input) {
  input.value = zeros(std::max(input.value->size, input.layout.end()), input.layout.dtype);
  input.block_origin = Origin::known;
}

bool is_thin_product(const Call& call) {
  const auto read =
      static_cast<std::size_t>(std::ranges::count(call.inputs, false, &Operand::is_out));
  if (!call.rule.is_matrix_product || read < 2) return false;
  const std::vector<std::uint64_t>& left = call.inputs[read - 2].layout.shape;
  return !left.empty() && left.back() <= longest_cheap_product;
}

/// `isfinite` is made of `x == x` and `abs(x) != inf`.
bool has_foregone_answer(const Call& call) {
  if (!call.rule.tests_equality) return call.rule.tests_finiteness;
  const std::vector<Operand>& inputs = call.inputs;
  return call.has_non_finite_argument ||
         (inputs.size() == 2 && inputs[0].value == inputs[1].value &&
          inputs[0].layout == inputs[1].layout);
}

bool is_taken_for_finite(const Operand& input) {
  return input.origin() == Origin::invented && !input.value->has_non_finite;
}

/// A softmax or a loss is what a mask of infinities is for, and ends it.
bool keeps_non_finite(const Call& call) {
  const Result result = call.rule.result;
  const auto has_some = [](const Operand& input) { return input.value->has_non_finite; };
  return (result == Result::elementwise || result == Result::like_input ||
          result == Result::summary || result == Result::choice) &&
         (call.has_non_finite_argument || std::ranges::any_of(call.inputs, has_some));
}

/// Takes out of a call the values that its result does not depend on.
void drop_unused_values(Call& call) {
  // Invented values are finite, so any finite numbers can stand for them.
  const bool is_foregone = has_foregone_answer(call);
  for (Operand& input : call.inputs) {
    const bool is_overwritten = input.is_out || (input.is_written && call.rule.overwrites);
    if (call.rule.ignores_shape) input.layout = Layout::contiguous(input.layout.dtype, {});
    if (call.rule.ignores_values || (is_foregone && is_taken_for_finite(input)) ||
        (is_overwritten && input.layout.covers(input.value->size)) ||
        (input.is_written && input.value->is_uninitialised)) {
      replace_by_zeros(input);
    }
  }
}

bool keeps_uniform(const Call& call) {
  const Result result = call.rule.result;
  return (result == Result::elementwise || result == Result::summary) && !call.rule.is_random &&
         std::ranges::all_of(call.inputs, [](const Operand& input) {
           return input.value->is_uniform && input.value->dtype == input.layout.dtype &&
                  !input.layout.is_conjugate && !input.layout.is_negated;
         });
}

std::uint64_t seed_of(const Call& call) {
  std::uint64_t seed = call.seed;
  for (const Operand& input : call.inputs) {
    seed = mix(mix(mix(seed, input.value->seed), input.layout.offset), input.layout.elements());
  }
  return seed;
}

Layout bytes_layout(std::uint64_t size) { return Layout::contiguous({}, {size}); }

}  // namespace

bool DeviceValues::may_compute(const Call& call) {
  switch (call.rule.handling) {
    case Handling::cheap:
      // An optimizer's step would otherwise hold on to every gradient's history.
      return !call.rule.is_update || origin_of(call) == Origin::known;
    case Handling::cheap_if_small:
      return std::ranges::all_of(call.inputs, [](const Operand& input) {
        return input.layout.elements() <= most_superlinear;
      });
    case Handling::product:
      return is_thin_product(call);
    default:
      return call.rule.handling == Handling::read;
  }
}

Origin DeviceValues::origin_of(const Call& call) {
  Origin origin = call.arguments_origin;
  for (const Operand& input : call.inputs) {
    if (input.layout.elements() > 0) origin = std::max(origin, input.origin());
  }
  return origin;
}

Origin DeviceValues::origin_of_answer(const Call& call) {
  const auto is_uniform = [](const Operand& input) { return input.value->is_uniform; };
  const bool is_estimate = call.is_too_large && !std::ranges::all_of(call.inputs, is_uniform);
  return std::max(origin_of(call), is_estimate ? Origin::over_budget : Origin::known);
}

void DeviceValues::prepare(Call& call) const {
  drop_unused_values(call);
  call.is_too_large = std::ranges::any_of(call.inputs, [this](const Operand& input) {
    const std::uint64_t block_size = input.is_written ? input.value->size : 0;
    return !budget_.allows(input.layout.dtype, std::max(input.layout.bytes(), block_size));
  });
}

void DeviceValues::record(Call call, std::span<const NewTensor> results) {
  const bool is_upload = std::ranges::any_of(call.inputs, [](const Operand& input) {
    return input.block == 0 && input.layout.bytes() >= least_large_copy;
  });
  if (is_upload || call.rule.is_random || call.rule.handling == Handling::product) downloaded_ = 0;
  // A solver would fail on invented numbers, where it succeeds on the real ones.
  const bool succeeds = call.rule.returns_status && !results.empty() &&
                        (!call.arguments || origin_of(call) != Origin::known);
  if (succeeds) {
    const NewTensor& status = results.back();
    blocks_.set(status.block, zeros(status.layout.end(), status.layout.dtype));
    invent_results(call, results.first(results.size() - 1));
  } else if (!call.arguments) {
    invent_results(call, results);
  } else if (!share_if_plain_copy(call, results)) {
    prepare(call);
    keep_call(std::make_shared<Call>(std::move(call)), results);
  }
}

void DeviceValues::invent_results(const Call& call, std::span<const NewTensor> results) {
  const std::uint64_t seed = seed_of(call);
  const auto invent = [&](std::uint64_t block, const Layout& layout, std::size_t place) {
    auto value =
        std::make_shared<Value>(layout.end(), layout.dtype, Origin::invented, mix(seed, place));
    value->is_uninitialised = call.rule.handling == Handling::allocation;
    value->is_positive = call.rule.result == Result::positive;
    // With more rows than columns, these are scores for experts or classes, and all must win some.
    const std::uint64_t row = layout.shape.empty() ? 0 : layout.shape.back();
    if (call.rule.is_matrix_product && layout.elements() < row * row) value->logits_row = row;
    blocks_.set(block, std::move(value));
  };
  for (const NewTensor& result : results) invent(result.block, result.layout, result.result);
  for (const Operand& input : call.inputs) {
    if (!input.is_written || input.block == 0) continue;
    if (input.is_out && input.layout.covers(input.value->size)) {
      invent(input.block, input.layout, 0);
    } else {
      blocks_.touched(input.block);
    }
  }
}

bool DeviceValues::share_if_plain_copy(const Call& call, std::span<const NewTensor> results) {
  if (!call.rule.is_copy || call.inputs.size() + results.size() != 2) return false;
  const Operand& source = call.inputs.back();
  const Operand& first = call.inputs.front();
  const Layout& target = results.empty() ? first.layout : results.front().layout;
  if (!target.is_stored_like(source.layout) || !source.layout.covers(source.value->size) ||
      !target.covers(results.empty() ? first.value->size : 0) || source.is_written) {
    return false;
  }
  blocks_.set(results.empty() ? first.block : results.front().block, source.value,
              std::max(source.block_origin, call.arguments_origin));
  return true;
}

void DeviceValues::keep_call(const std::shared_ptr<Call>& call,
                             std::span<const NewTensor> results) {
  std::map<std::uint64_t, ValuePtr> written;
  const Origin origin = origin_of(*call);
  const bool is_uniform = keeps_uniform(*call);
  const std::uint64_t seed = seed_of(*call);
  call->keeps_non_finite = keeps_non_finite(*call);
  const auto add = [&](std::uint64_t block, Output output, std::uint64_t size) {
    ValuePtr& value = written[block];
    if (value) {
      value->size = std::max(value->size, size);
      return;
    }
    value = std::make_shared<Value>(size, output.layout.dtype, origin, mix(seed, written.size()));
    value->is_uniform = is_uniform && output.is_whole;
    value->is_zero = call->rule.writes_zeros && output.is_whole;
    value->is_positive = call->rule.result == Result::positive;
    value->has_non_finite = call->keeps_non_finite && value->dtype.is_floating();
    value->call = call;
    value->output = call->outputs.size();
    output.value = value;
    call->outputs.push_back(std::move(output));
  };
  for (std::size_t i = 0; i < call->inputs.size(); ++i) {
    const Operand& input = call->inputs[i];
    call->elements += input.layout.elements();
    if (input.value->call) call->depth = std::max(call->depth, input.value->call->depth + 1);
    if (!input.is_written || input.block == 0) continue;
    add(input.block, {{}, input.layout, i, 0, input.layout.covers(input.value->size)},
        std::max(input.value->size, input.layout.end()));
  }
  for (const NewTensor& result : results) {
    call->elements += result.layout.elements();
    call->is_too_large |= !budget_.allows(result.layout.dtype, result.layout.end());
    add(result.block, {{}, result.layout, {}, result.result}, result.layout.end());
  }
  for (const auto& [block, value] : written) {
    if (call->is_too_large && !value->is_uniform) {
      value->origin = std::max(origin, Origin::over_budget);
    }
    blocks_.set(block, value);
    if (call->depth >= longest_chain) evaluator_.settle(value, Effort::slight());
  }
}

bool DeviceValues::admits_download(const Operand& source) {
  if (!source.value->dtype.is_floating() || source.layout.bytes() < least_large_copy) return true;
  const bool has_room = downloaded_ < budget_.limit_for(source.value->dtype);
  downloaded_ += source.layout.bytes();
  return has_room;
}

Operand DeviceValues::bytes_at(std::uint64_t address, std::uint64_t size) {
  return blocks_.find(address, bytes_layout(size));
}

void DeviceValues::upload(std::uint64_t to, std::span<const std::byte> memory, Origin origin) {
  if (memory.size() >= least_large_copy) downloaded_ = 0;
  write_bytes(to, {budget_.snapshot(memory, {}), bytes_layout(memory.size())}, 1, origin);
}

void DeviceValues::copy(std::uint64_t to, std::uint64_t from, std::uint64_t size,
                        std::uint64_t times, Origin origin) {
  write_bytes(to, bytes_at(from, size), times, origin);
}

void DeviceValues::write_bytes(std::uint64_t to, Operand source, std::uint64_t times,
                               Origin origin) {
  Operand target = bytes_at(to, source.layout.bytes() * times);
  if (target.layout.bytes() == 0) return;
  const bool is_in_place = target.block == source.block && target.layout == source.layout;
  const bool is_whole = times == 1 && target.layout.covers(target.value->size) &&
                        source.layout.covers(source.value->size);
  if (is_in_place || is_whole) {
    blocks_.set(target.block, source.value, std::max(origin, source.block_origin));
    return;
  }
  // The result keeps the block's type, by which it is invented and counted.
  const DType dtype = target.value->dtype.id != nullptr ? target.value->dtype : source.value->dtype;
  for (Layout* layout : {&target.layout, &source.layout}) {
    if (source.layout.bytes() % dtype.size != 0) break;
    layout->shape[0] /= dtype.size;
    layout->dtype = dtype;
  }
  target.is_written = target.is_out = true;
  const auto call = std::make_shared<Call>(
      Call{.inputs = {std::move(target), std::move(source)}, .arguments_origin = origin});
  prepare(*call);
  keep_call(call, {});
}

}  // namespace memgauge::values
