#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/snapshot/byte_source.hpp"
#include "model/size.hpp"

namespace memgauge::formats {

struct PickleLimits {
  /// After unpacking.
  std::uint64_t bytes = 4 * gib;
  /// Of memory, for what has been read.
  std::uint64_t memory = 4 * gib;
  std::size_t text_bytes = 16 * mib;
  unsigned depth = 32;
  /// Read, and not yet put into a container. Python's own writer needs 2,000 for each level.
  std::size_t loose_values = 1'000'000;
};

/// A Python pickle that holds only plain data: dictionaries, lists, tuples, strings, numbers,
/// booleans and None. There is no code here that could import or call anything.
class Pickle {
 public:
  enum class Type : std::uint8_t { other, number, text, sequence, dictionary };

  /// A reference into the pickle. Asking it for what it is not gives nothing.
  class Value {
   public:
    Value() = default;
    Value(Type type, std::int64_t payload)
        : bits_(static_cast<std::uint64_t>(payload) << type_bits | static_cast<unsigned>(type)) {}

    [[nodiscard]] Type type() const { return static_cast<Type>(bits_ & ((1U << type_bits) - 1)); }
    /// The number itself; otherwise a small one that tells it from others of its type.
    [[nodiscard]] std::int64_t payload() const {
      return static_cast<std::int64_t>(bits_) >> type_bits;
    }
    [[nodiscard]] std::size_t index() const { return bits_ >> type_bits; }

   private:
    static constexpr unsigned type_bits = 3;
    std::uint64_t bits_ = 0;
  };

  /// Throws Error, whose message goes on from the file's name.
  explicit Pickle(const ByteSource& source, const PickleLimits& limits = {});

  [[nodiscard]] Value root() const { return root_; }
  /// How many references its containers hold. It bounds any walk that visits none twice.
  [[nodiscard]] std::size_t item_count() const { return items_.size(); }

  [[nodiscard]] std::string_view text(Value value) const;
  [[nodiscard]] static std::optional<std::uint64_t> number(Value value);
  [[nodiscard]] std::size_t length(Value sequence) const;
  [[nodiscard]] Value at(Value sequence, std::size_t position) const;
  /// Looks only among the first 64 keys.
  [[nodiscard]] Value get(Value dictionary, std::string_view key) const;

 private:
  class Machine;

  struct Container {
    std::uint32_t begin = 0;
    std::uint32_t size = 0;
    std::uint32_t capacity = 0;
    std::uint32_t depth = 1;
  };

  Value root_;
  // Deques grow without a second copy.
  std::deque<Value> items_;
  std::deque<Container> containers_;
  std::string letters_;
  std::vector<std::size_t> text_ends_{0};
};

}  // namespace memgauge::formats
