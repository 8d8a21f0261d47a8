#include "values/evaluator.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_set>

namespace memgauge::values {
namespace {

// In elements. The CPU gets through about 200 million a second.
constexpr std::uint64_t most_known = 1U << 30U;
constexpr std::uint64_t most_known_unasked = 1U << 24U;
constexpr std::uint64_t most_invented = 1U << 25U;
constexpr std::uint64_t least_invented = 1U << 18U;
/// A smaller call is always computed. That costs little, since each is computed at most once, and
/// it keeps bookkeeping such as a beam search's consistent.
constexpr std::uint64_t most_free = 1U << 12U;
/// Among more invented scores, one index is as good as another, and `generate` picks at each token.
constexpr std::uint64_t most_scores_compared = 1U << 16U;

/// Of this call, and of all that must be computed before it.
std::uint64_t total_cost(const Call& call, std::unordered_set<const Call*>& counted) {
  if (call.is_too_large || !counted.insert(&call).second) return 0;
  std::uint64_t cost = call.elements;
  for (const Operand& input : call.inputs) {
    if (input.value->call) cost += total_cost(*input.value->call, counted);
  }
  return cost;
}

bool picks_among_many_scores(const Call& call) {
  if (call.rule.result != Result::choice || call.inputs.empty()) return false;
  const Layout& scores = call.inputs.front().layout;
  return scores.dtype.is_floating() && scores.elements() > most_scores_compared;
}

bool spend(std::uint64_t& effort, std::uint64_t cost) {
  if (cost <= most_free) return true;
  if (cost > effort) return false;
  effort -= cost;
  return true;
}

void copy_bytes(const View& to, const View& from) {
  const std::uint64_t size = from.layout.bytes();
  for (std::uint64_t at = 0; size > 0 && at < to.layout.bytes(); at += size) {
    std::memmove(&(*to.bytes)[to.layout.offset + at], &(*from.bytes)[from.layout.offset], size);
  }
}

}  // namespace

Effort Effort::thorough() { return {most_known, most_invented}; }

Effort Effort::for_reading(const Layout& layout) {
  if (!layout.dtype.is_floating()) return thorough();
  // Enough for the last few operators that made it.
  return {most_known, std::clamp(8 * layout.elements(), least_invented, most_invented)};
}

Effort Effort::slight() { return {most_known_unasked, least_invented}; }

void Evaluator::read(const ValuePtr& value, std::uint64_t offset, std::span<std::byte> bytes,
                     Effort effort) {
  settle(value, effort);
  read_settled(*value, offset, bytes);
}

View Evaluator::view_of(const Operand& operand, Effort effort) {
  settle(operand.value, effort);
  return view_of_settled(operand);
}

std::vector<View> Evaluator::inputs_of(const Call& call, Effort effort) {
  std::vector<View> views;
  views.reserve(call.inputs.size());
  for (const Operand& input : call.inputs) {
    settle(input.value, effort, false);
    views.push_back(call.is_too_large ? inventor_.sample_of(input) : view_of_settled(input));
  }
  return views;
}

void Evaluator::settle(const ValuePtr& value, Effort& effort, bool is_paid_for) {
  const std::shared_ptr<Call> call = value->call;
  if (!call) return;
  const bool is_known = value->origin == Origin::known;
  bool is_computed = !call->is_too_large;
  if (is_computed && is_known && !is_paid_for) {
    // All or nothing: giving up halfway would spoil known values that other tensors share.
    std::unordered_set<const Call*> counted;
    is_computed = total_cost(*call, counted) <= effort.known;
  } else if (is_computed && !is_known) {
    // Invented integers are indexes and lengths, which must agree with one another.
    std::uint64_t& left = value->dtype.is_floating() ? effort.invented : effort.known;
    is_computed = !picks_among_many_scores(*call) && spend(left, call->elements);
  }
  if (is_computed) compute(*call, effort, is_known);
  if (!value->call) return;
  if (is_computed) {
    value->origin = Origin::invented;
  } else if (!value->is_uniform) {
    value->origin = std::max(value->origin, Origin::over_budget);
  }
  inventor_.invent(*value);
}

void Evaluator::compute_if_cheap(const ValuePtr& value) {
  std::unordered_set<const Call*> counted;
  if (total_cost(*value->call, counted) <= most_invented) settle(value, Effort::thorough());
}

void Evaluator::compute(const Call& call, Effort& effort, bool is_paid_for) {
  std::vector<View> inputs(call.inputs.size());
  std::vector<View> outputs(call.outputs.size());
  Origin origin = Origin::known;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Operand& input = call.inputs[i];
    settle(input.value, effort, is_paid_for);
    if (input.layout.elements() > 0) origin = std::max(origin, input.origin());
    if (!input.is_written) {
      inputs[i] = view_of_settled(input);
      continue;
    }
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      const Output& output = call.outputs[k];
      if (!output.input || call.inputs[*output.input].block != input.block) continue;
      if (!outputs[k].bytes) outputs[k].bytes = writable_copy(input.value, output.layout.end());
      outputs[k].bytes->resize(std::max(outputs[k].bytes->size(), input.layout.end()));
      inputs[i] = {outputs[k].bytes, input.layout};
    }
    if (!inputs[i].bytes) inputs[i] = {std::make_shared<Bytes>(input.layout.end()), input.layout};
  }
  if (!run(call, inputs, outputs)) return;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const ValuePtr value = call.outputs[k].value.lock();
    if (!value || !value->call || !outputs[k].bytes) continue;
    value->origin = std::max(value->origin, origin);
    budget_->keep(*value, outputs[k].bytes);
    value->call.reset();
  }
}

/// An output that the CPU's kernel does not give is left without bytes.
bool Evaluator::run(const Call& call, std::vector<View>& inputs, std::vector<View>& outputs) {
  if (!call.arguments) {
    copy_bytes(inputs[0], inputs[1]);
    return true;
  }
  std::vector<View> results;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const Output& output = call.outputs[k];
    if (output.input || output.value.expired()) continue;
    outputs[k] = {std::make_shared<Bytes>(output.layout.end()), output.layout};
    results.resize(std::max(results.size(), output.result + 1));
    results[output.result] = outputs[k];
  }
  const auto stored = kernels_->run(call, inputs, results, false);
  for (std::size_t k = 0; stored && k < outputs.size(); ++k) {
    const Output& output = call.outputs[k];
    if (!output.input && outputs[k].bytes && !(*stored)[output.result]) outputs[k].bytes.reset();
  }
  return stored.has_value();
}

void Evaluator::read_settled(Value& value, std::uint64_t offset, std::span<std::byte> bytes) {
  if (!value.bytes) {
    inventor_.draw(value, offset, bytes);
    return;
  }
  const auto kept = std::span(*value.bytes).subspan(std::min(offset, value.bytes->size()));
  const auto copied =
      std::ranges::copy(kept.first(std::min(kept.size(), bytes.size())), bytes.begin());
  std::fill(copied.out, bytes.end(), std::byte{0});
}

View Evaluator::view_of_settled(const Operand& operand) {
  const Layout& layout = operand.layout;
  if (operand.value->bytes && layout.end() <= operand.value->bytes->size()) {
    return {operand.value->bytes, layout};
  }
  View view{nullptr, layout};
  view.layout.offset = 0;
  // Such as the last position's logits: drawing all that lies between would cost far more.
  if (!operand.value->bytes && layout.span() > std::max(2 * layout.bytes(), least_invented)) {
    view.layout.strides = Layout::contiguous(layout.dtype, layout.shape).strides;
  }
  view.bytes = std::make_shared<Bytes>(view.layout.span());
  read_settled(*operand.value, layout.offset, *view.bytes);
  return view;
}

std::shared_ptr<Bytes> Evaluator::writable_copy(const ValuePtr& value, std::uint64_t size) {
  // Or many small writes to a large buffer would each copy it.
  if (value.use_count() == 1 && value->bytes.use_count() == 1) return value->bytes;
  auto bytes = std::make_shared<Bytes>(std::max(size, value->size));
  read_settled(*value, 0, *bytes);
  return bytes;
}

}  // namespace memgauge::values
