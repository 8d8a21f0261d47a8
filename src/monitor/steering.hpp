#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tracking/record.hpp"

// Records where invented values have steered a program on the virtual GPU.
namespace memgauge::monitor {

/// A stack at which an invented value is read from the GPU.
struct InventedRead {
  /// Innermost first.
  std::vector<tracking::FrameText> frames;
  /// It would be known, but for the budget.
  bool is_over_budget = false;
  bool was_followed = false;
  /// Rounds of a loop that has waited for it, and the step at the first of them.
  std::uint64_t loop_rounds = 0;
  std::uint64_t loop_step = 0;
};

using InventedReadPtr = std::shared_ptr<InventedRead>;

enum class Steered : std::uint8_t { branch, size, empty_size };

/// Its callers hold the GIL.
class Steering {
 public:
  /// At the calling thread's stack. Null if it has no Python frames, as in a backward pass, whose
  /// reads repeat those of the forward pass.
  InventedReadPtr read_here(bool is_over_budget);

  /// The value has decided something at the calling thread's stack.
  void note(const InventedReadPtr& read, Steered what);

  /// The value has decided whether a loop goes on, and nothing else can end that loop. Under `fit`,
  /// does not return if the loop seems endless.
  static void note_loop(InventedRead& read, bool goes_on);

  /// The value has failed a check, which is about to raise an error.
  void note_failed_check(const InventedRead& read);

  /// An instruction that was given the value has raised an exception of this type.
  void note_exception(const InventedRead& read, std::string_view type);

  /// The program has used a value that it would expect to be exact.
  void note_over_budget();

  /// Whether a model's forward pass is under way, as far as the last operator shows.
  void set_in_forward(bool is_in_forward) { is_in_forward_ = is_in_forward; }
  /// If so, parts of the model may have been skipped.
  [[nodiscard]] bool has_steered_forward() const { return has_steered_forward_; }

  /// Before an optimizer's step, for each parameter that requires a gradient.
  void note_parameter(std::uint64_t id, std::uint64_t elements, bool has_gradient);
  void report_missing_gradients();

 private:
  void set_last(const std::string& lines);
  void set_once(std::string_view key, const std::string& value);

  std::unordered_map<std::uint64_t, InventedReadPtr> reads_;
  /// By the stacks of the read and of its use: the key of the metadata, or empty to ignore it.
  std::unordered_map<std::uint64_t, std::string> keys_;
  std::unordered_map<std::string, std::string> written_;
  struct Parameter {
    std::uint64_t elements = 0;
    bool has_had_gradient = false;
  };
  std::unordered_map<std::uint64_t, Parameter> parameters_;
  bool is_in_forward_ = false;
  bool has_steered_forward_ = false;
};

}  // namespace memgauge::monitor
