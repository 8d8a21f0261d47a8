#include "values/inventor.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "model/size.hpp"

namespace memgauge::values {
namespace {

/// Operators in a row that are run on samples. Before them, any numbers will do.
constexpr int deepest_sampling = 12;
/// A longer read, such as a checkpoint's, repeats itself.
constexpr std::size_t longest_drawn = 4 * mib;
constexpr std::size_t random_number_count = 1U << 16U;

/// About what a layer with PyTorch's default weights makes of inputs with a deviation of one.
constexpr double usual_scale = 0.5;
/// Like a trained model's scores, a few numbers are far out, so that thresholds keep something.
constexpr std::size_t outlier_period = 100;
constexpr double outlier_scale = 6;
constexpr double least_positive = 0.5;
constexpr double highest_low = -8;

/// Vocabularies keep their end-of-text tokens near one of their ends, so a sixteenth at each end is
/// never chosen and generation runs to its full length.
constexpr std::uint64_t unchosen_divisor = 16;

/// SplitMix64's last step: neighbouring places must give unrelated numbers.
std::uint64_t scrambled(std::uint64_t seed, std::uint64_t place) {
  std::uint64_t bits = seed + ((place + 1) * 0x9e3779b97f4a7c15ULL);
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31U);
}

/// Neighbours in a row get consecutive indexes, from a random start.
std::int64_t index_at(const Invention& invention, const Value& value, std::uint64_t place) {
  // With enough picks to reach every choice, these are experts or classes, and all must get some.
  const bool picks_few = 2 * value.size / sizeof(std::int64_t) < invention.choices;
  const std::uint64_t margin = picks_few ? invention.choices / unchosen_divisor : 0;
  const std::uint64_t column = place / invention.stride % invention.row;
  const std::uint64_t start = scrambled(value.seed, place - (column * invention.stride)) >> 1U;
  return static_cast<std::int64_t>(margin +
                                   ((start + column) % (invention.choices - (2 * margin))));
}

void draw_units(const Invention& invention, const Value& value, std::uint64_t first,
                std::span<std::byte> bytes) {
  const std::uint64_t margin = invention.row_ends ? invention.row / unchosen_divisor : 0;
  for (std::uint64_t at = 0, place = first; at < bytes.size(); at += invention.unit, ++place) {
    if (!invention.sample) {
      const std::int64_t index = index_at(invention, value, place);
      std::memcpy(&bytes[at], &index, sizeof index);
      continue;
    }
    const bool is_at_end = margin > 0 && (place + margin) % invention.row < 2 * margin;
    const Bytes& sample = is_at_end ? *invention.row_ends : *invention.sample;
    const std::uint64_t pick = scrambled(value.seed, place) % (sample.size() / invention.unit);
    std::memcpy(&bytes[at], &sample[pick * invention.unit], invention.unit);
  }
}

void draw_from(const Invention& invention, const Value& value, std::uint64_t offset,
               std::span<std::byte> bytes) {
  if (invention.sample && invention.sample->size() < invention.unit) {
    std::ranges::fill(bytes, std::byte{0});
    return;
  }
  const std::uint64_t skipped = offset % invention.unit;
  const std::uint64_t row_bytes = invention.row * invention.stride * invention.unit;
  const std::uint64_t period =
      std::min(bytes.size(), std::max(longest_drawn / row_bytes, std::uint64_t{1}) * row_bytes);
  Bytes drawn((skipped + period + invention.unit - 1) / invention.unit * invention.unit);
  draw_units(invention, value, offset / invention.unit, drawn);
  for (std::uint64_t at = 0; at < bytes.size(); at += period) {
    std::memcpy(&bytes[at], &drawn[skipped], std::min(period, bytes.size() - at));
  }
}

std::size_t axis_in(const Layout& layout, std::int64_t dimension) {
  const auto rank = static_cast<std::int64_t>(layout.shape.size());
  return static_cast<std::size_t>(std::clamp(dimension + (dimension < 0 ? rank : 0), {}, rank - 1));
}

/// Along the call's dimension, or of all elements if it has none.
std::uint64_t length_along(const Call& call) {
  const Layout& input = call.inputs.front().layout;
  if (!call.dimension || input.shape.empty()) return input.elements();
  return input.shape[axis_in(input, *call.dimension)];
}

Invention indexes_for(const Call& call, const Layout& output) {
  Invention invention{.unit = sizeof(std::int64_t),
                      .choices = std::max(length_along(call), std::uint64_t{1})};
  const bool keeps_dimension = output.shape.size() == call.inputs.front().layout.shape.size();
  if (call.dimension && keeps_dimension && !output.shape.empty()) {
    const std::size_t axis = axis_in(output, *call.dimension);
    invention.row = output.shape[axis];
    invention.stride = std::max(output.strides[axis], std::uint64_t{1});
  }
  return invention;
}

}  // namespace

void Inventor::draw(Value& value, std::uint64_t offset, std::span<std::byte> bytes) {
  draw_from(invention_for(value, 0), value, offset, bytes);
}

void Inventor::invent(Value& value) {
  value.invention = invention_for(value, 0);
  value.call.reset();
}

View Inventor::sample_of(const Operand& operand, int depth) {
  View view{nullptr, Layout::contiguous(operand.layout.dtype, {})};
  if (!operand.layout.shape.empty())
    view.layout = Layout::contiguous(view.layout.dtype, {sample_length});
  view.bytes = std::make_shared<Bytes>(view.layout.bytes());
  const Value& value = *operand.value;
  if (value.call && value.origin == Origin::known &&
      value.call->rule.result != Result::elementwise) {
    try_to_compute_(operand.value);
  }
  Invention invention = invention_for(*operand.value, depth);
  invention.row_ends.reset();
  draw_from(invention, *operand.value, operand.layout.offset, *view.bytes);
  return view;
}

Invention Inventor::invention_for(Value& value, int depth) {
  if (value.bytes) return {value.bytes, value.dtype.size};
  if (!value.invention) {
    const std::shared_ptr<Call> call = value.call;
    value.invention = call ? from_call(value, *call, depth) : from_nothing(value);
  }
  return *value.invention;
}

Invention Inventor::from_call(Value& value, const Call& call, int depth) {
  const Output& output = call.outputs[value.output];
  const Result result = output.is_whole ? call.rule.result : Result::like_input;
  if (result == Result::elementwise || result == Result::summary) {
    if (auto sampled = from_samples(value, call, depth)) return *sampled;
    if (value.is_uniform) value.origin = Origin::invented;
    if (result == Result::elementwise && !output.input) return from_nothing(value);
  }
  if (call.inputs.empty() || result == Result::positive) return from_nothing(value);
  const Operand& input = call.inputs[output.input.value_or(0)];
  const auto length = static_cast<double>(std::max(length_along(call), std::uint64_t{1}));
  if (result == Result::probabilities) return constant(1 / length, value.dtype);
  if (result == Result::log_probabilities) return constant(-std::log(length), value.dtype);
  if (result == Result::sum) {
    const std::uint64_t terms = input.layout.elements() / output.layout.elements();
    return constant(kernels_->mean_of(sample_of(input, depth)) * static_cast<double>(terms),
                    value.dtype);
  }
  const bool is_last = value.output + 1 == call.outputs.size();
  if (result == Result::choice && is_last && !value.dtype.is_floating() &&
      value.dtype.size == sizeof(std::int64_t)) {
    return indexes_for(call, output.layout);
  }
  if (input.layout.dtype != value.dtype || input.layout.elements() == 0) return from_nothing(value);
  return {sample_of(input, depth).bytes, value.dtype.size};
}

std::optional<Invention> Inventor::from_samples(const Value& value, const Call& call, int depth) {
  if (depth >= deepest_sampling && !value.is_uniform) return std::nullopt;
  const Output& output = call.outputs[value.output];
  std::vector<View> inputs;
  inputs.reserve(call.inputs.size());
  for (const Operand& input : call.inputs) inputs.push_back(sample_of(input, depth + 1));
  std::vector<View> results(output.input ? 0 : output.result + 1);
  if (!results.empty()) {
    const bool is_one = output.layout.shape.empty() || call.rule.result == Result::summary;
    results.back().layout = Layout::contiguous(value.dtype, {is_one ? 1 : sample_length});
    results.back().bytes = std::make_shared<Bytes>(results.back().layout.bytes());
  }
  const auto stored = kernels_->run(call, inputs, results, true);
  if (!stored || (!results.empty() && !stored->back())) return std::nullopt;
  return Invention{(output.input ? inputs[*output.input] : results.back()).bytes, value.dtype.size};
}

Invention Inventor::from_nothing(const Value& value) {
  // Zero is always a valid index, and a mask that keeps everything needs the most memory.
  if (value.is_zero || value.dtype.category == Category::integer) {
    return {std::make_shared<Bytes>()};
  }
  if (value.dtype.category == Category::boolean) return {std::make_shared<Bytes>(1, std::byte{1})};
  Invention invention{
      random_numbers(value.is_positive ? Spread::positive : Spread::normal, value.dtype),
      value.dtype.size};
  if (value.logits_row > 0) {
    invention.row = value.logits_row;
    invention.row_ends = random_numbers(Spread::low, value.dtype);
  }
  return invention;
}

Invention Inventor::constant(double number, DType dtype) {
  return {kernels_->from_numbers({&number, 1}, dtype), dtype.size};
}

std::shared_ptr<Bytes> Inventor::random_numbers(Spread spread, DType dtype) {
  if (const auto made = random_numbers_.find({spread, dtype.id}); made != random_numbers_.end())
    return made->second;
  std::mt19937_64 generator;
  std::normal_distribution<double> normal;
  std::vector<double> numbers(random_number_count);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const double number = normal(generator);
    if (spread == Spread::normal)
      numbers[i] = number * (i % outlier_period == 0 ? outlier_scale : usual_scale);
    if (spread == Spread::positive) numbers[i] = least_positive + std::abs(number);
    if (spread == Spread::low) numbers[i] = highest_low - std::abs(number);
  }
  return random_numbers_[{spread, dtype.id}] = kernels_->from_numbers(numbers, dtype);
}

}  // namespace memgauge::values
