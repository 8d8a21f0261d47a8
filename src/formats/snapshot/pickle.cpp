#include "formats/snapshot/pickle.hpp"

#include <algorithm>
#include <cstring>

#include "memgauge/error.hpp"
#include "model/text.hpp"

namespace memgauge::formats {
namespace {

/// By their names in Python's `pickletools`.
enum class Op : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95
};

constexpr std::size_t most_keys = 64;

[[noreturn]] void fail_as_damaged() { throw Error("is a damaged pickle"); }

[[noreturn]] void fail_as_too(const std::string& excess) {
  throw Error("is a pickle past memgauge's limit of " + excess);
}

[[noreturn]] void fail_as_other(const std::string& what) {
  throw Error("is not a memory snapshot but a pickle of " + what + "; nothing in it was run");
}

}  // namespace

/// Runs a pickle's opcodes, building plain values and calling nothing.
class Pickle::Machine {
 public:
  Machine(Pickle& out, const ByteSource& source, const PickleLimits& limits)
      : out_(&out), source_(&source), limits_(limits) {}

  Value run() {
    if (static_cast<Op>(byte()) != Op::proto) throw Error("holds no PyTorch memory snapshot");
    byte();
    for (auto op = static_cast<Op>(byte()); op != Op::stop; op = static_cast<Op>(byte())) {
      if (!read_scalar(op) && !build(op)) refuse(op);
    }
    return top();
  }

 private:
  bool read_scalar(Op op) {
    switch (op) {
      case Op::binget:
        return push(remembered(byte()));
      case Op::long_binget:
        return push(remembered(unsigned_of(4)));
      case Op::binint1:
        return push({Type::number, byte()});
      case Op::binint2:
        return push({Type::number, static_cast<std::int64_t>(unsigned_of(2))});
      case Op::binint:
        return push(signed_of(4));
      case Op::long1:
        return push(signed_of(byte()));
      case Op::newtrue:
        return push({Type::number, 1});
      case Op::newfalse:
        return push({Type::number, 0});
      case Op::none:
        return push({});
      case Op::binfloat:
        unsigned_of(8);
        return push({});
      case Op::short_binunicode:
        return push(text_of(byte()));
      case Op::binunicode:
        return push(text_of(unsigned_of(4)));
      case Op::binunicode8:
        return push(text_of(unsigned_of(8)));
      default:
        return false;
    }
  }

  bool build(Op op) {
    switch (op) {
      case Op::memoize:
        memo_.push_back(top());
        break;
      case Op::binput:
        remember(byte());
        break;
      case Op::long_binput:
        remember(unsigned_of(4));
        break;
      case Op::frame:
        unsigned_of(8);
        break;
      case Op::mark:
        if (marks_.size() >= limits_.depth) fail_as_too_deep();
        marks_.push_back(stack_.size());
        break;
      case Op::empty_dict:
        push(new_container(Type::dictionary));
        break;
      case Op::empty_list:
      case Op::empty_tuple:
        push(new_container(Type::sequence));
        break;
      case Op::append:
        extend(Type::sequence, 1);
        break;
      case Op::setitem:
        extend(Type::dictionary, 2);
        break;
      case Op::appends:
        extend(Type::sequence, since_mark());
        break;
      case Op::setitems:
        extend(Type::dictionary, since_mark());
        break;
      case Op::tuple:
        make_tuple(since_mark());
        break;
      case Op::tuple1:
        make_tuple(1);
        break;
      case Op::tuple2:
        make_tuple(2);
        break;
      case Op::tuple3:
        make_tuple(3);
        break;
      default:
        return false;
    }
    return true;
  }

  [[noreturn]] void refuse(Op op) {
    std::string name;
    if (op == Op::stack_global && stack_.size() >= 2) {
      name.append(out_->text(stack_[stack_.size() - 2])).append(".").append(out_->text(top()));
    } else if (op == Op::global) {
      for (int lines = 0; lines < 2 && name.size() < 200;) {
        const auto letter = static_cast<char>(byte());
        lines += letter == '\n' ? 1 : 0;
        if (lines < 2) name += letter == '\n' ? '.' : letter;
      }
    }
    fail_as_other(name.empty() ? "other things, or a damaged one"
                               : "Python objects (" + escaped(name) + "), such as a checkpoint");
  }

  [[noreturn]] void fail_as_too_deep() const {
    fail_as_too(std::to_string(limits_.depth) + " levels of nesting");
  }

  void refill() {
    end_ = (*source_)(buffer_.data(), buffer_.size());
    at_ = 0;
    if (end_ == 0) throw Error("is a truncated pickle");
    bytes_read_ += end_;
    if (bytes_read_ > limits_.bytes) fail_as_too(format_size(limits_.bytes) + " unpacked");
    const std::size_t values = out_->items_.size() + memo_.size() + out_->text_ends_.size();
    const std::uint64_t memory = (values * sizeof(Value)) + out_->letters_.size() +
                                 (out_->containers_.size() * sizeof(Container));
    if (memory > limits_.memory) fail_as_too(format_size(limits_.memory) + " in memory");
  }

  std::uint8_t byte() {
    if (at_ == end_) [[unlikely]] {
      refill();
    }
    return static_cast<std::uint8_t>(buffer_[at_++]);
  }

  std::uint64_t unsigned_of(unsigned bytes) {
    std::uint64_t value = 0;
    for (unsigned i = 0; i < bytes; ++i) value |= static_cast<std::uint64_t>(byte()) << (8 * i);
    return value;
  }

  /// No size or address has more than 60 bits, so a longer number is only skipped.
  Value signed_of(unsigned bytes) {
    if (bytes > 8) {
      while (bytes-- > 0) byte();
      return {};
    }
    const unsigned unused = bytes == 0 ? 0 : 64 - (8 * bytes);
    const auto number = static_cast<std::int64_t>(unsigned_of(bytes) << unused) >> unused;
    const Value value(Type::number, number);
    return value.payload() == number ? value : Value{};
  }

  Value text_of(std::uint64_t length) {
    if (length > limits_.text_bytes) fail_as_too(format_size(limits_.text_bytes) + " for a string");
    while (length > 0) {
      if (at_ == end_) refill();
      const std::size_t part = std::min<std::size_t>(length, end_ - at_);
      out_->letters_.append(buffer_, at_, part);
      at_ += part;
      length -= part;
    }
    out_->text_ends_.push_back(out_->letters_.size());
    return {Type::text, static_cast<std::int64_t>(out_->text_ends_.size() - 2)};
  }

  bool push(Value value) {
    if (stack_.size() >= limits_.loose_values) fail_as_too_deep();
    stack_.push_back(value);
    return true;
  }

  [[nodiscard]] Value top() const {
    if (stack_.empty()) fail_as_damaged();
    return stack_.back();
  }

  [[nodiscard]] Value remembered(std::uint64_t slot) const {
    if (slot >= memo_.size()) fail_as_damaged();
    return memo_[slot];
  }

  /// Writers number their slots in order, from zero or one.
  void remember(std::uint64_t slot) {
    if (slot > memo_.size() + 1) fail_as_damaged();
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = top();
  }

  std::size_t since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail_as_damaged();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  Value new_container(Type type) {
    out_->containers_.emplace_back();
    return {type, static_cast<std::int64_t>(out_->containers_.size() - 1)};
  }

  void make_tuple(std::size_t count) {
    if (count > stack_.size()) fail_as_damaged();
    const Value tuple = new_container(Type::sequence);
    move_into(out_->containers_[tuple.index()], count);
    push(tuple);
  }

  void extend(Type type, std::size_t count) {
    if (count >= stack_.size() || (type == Type::dictionary && count % 2 != 0)) fail_as_damaged();
    const Value target = stack_[stack_.size() - count - 1];
    if (target.type() != type) fail_as_damaged();
    move_into(out_->containers_[target.index()], count);
  }

  /// A container's items lie side by side. One that outgrows its place moves to twice the room.
  void move_into(Container& container, std::size_t count) {
    std::deque<Value>& items = out_->items_;
    if (container.size + count > container.capacity) {
      const std::size_t begin = items.size();
      const std::size_t capacity = (2 * std::size_t{container.size}) + count;
      if ((begin + capacity) * sizeof(Value) > limits_.memory) {
        fail_as_too(format_size(limits_.memory) + " in memory");
      }
      items.resize(begin + capacity);
      for (std::size_t i = 0; i < container.size; ++i)
        items[begin + i] = items[container.begin + i];
      container.begin = static_cast<std::uint32_t>(begin);
      container.capacity = static_cast<std::uint32_t>(capacity);
    }
    for (std::size_t i = stack_.size() - count; i < stack_.size(); ++i) {
      const Value item = stack_[i];
      if (item.type() >= Type::sequence) {
        container.depth = std::max(container.depth, out_->containers_[item.index()].depth + 1);
      }
      items[container.begin + container.size++] = item;
    }
    if (container.depth > limits_.depth) fail_as_too_deep();
    stack_.resize(stack_.size() - count);
  }

  Pickle* out_;
  const ByteSource* source_;
  PickleLimits limits_;
  std::string buffer_ = std::string(64 * kib, '\0');
  std::size_t at_ = 0;
  std::size_t end_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::deque<Value> memo_;
};

Pickle::Pickle(const ByteSource& source, const PickleLimits& limits) {
  root_ = Machine(*this, source, limits).run();
}

std::string_view Pickle::text(Value value) const {
  if (value.type() != Type::text) return {};
  const std::size_t begin = text_ends_[value.index()];
  return std::string_view(letters_).substr(begin, text_ends_[value.index() + 1] - begin);
}

std::optional<std::uint64_t> Pickle::number(Value value) {
  if (value.type() != Type::number || value.payload() < 0) return std::nullopt;
  return value.index();
}

std::size_t Pickle::length(Value sequence) const {
  return sequence.type() == Type::sequence ? containers_[sequence.index()].size : 0;
}

Pickle::Value Pickle::at(Value sequence, std::size_t position) const {
  return position < length(sequence) ? items_[containers_[sequence.index()].begin + position]
                                     : Value{};
}

Pickle::Value Pickle::get(Value dictionary, std::string_view key) const {
  if (dictionary.type() != Type::dictionary) return {};
  const Container& container = containers_[dictionary.index()];
  for (std::size_t i = 0; i < std::min<std::size_t>(container.size, 2 * most_keys); i += 2) {
    if (text(items_[container.begin + i]) == key) return items_[container.begin + i + 1];
  }
  return {};
}

}  // namespace memgauge::formats
