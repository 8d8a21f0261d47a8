#include "formats/recording/version1.hpp"

#include <map>

#include "formats/recording/wire.hpp"

namespace memgauge::formats {
namespace {

// Version 1 stores a record's fields one after the other, with no numbers and no length. Version 2
// numbers them in that same order, from 1. In the layouts below, each field is one of:
//
//   n   a number               ?x     a flag, then x if it is set
//   t   a text    d  a device  *x     a count, then that many x
//   s   a site    k  a stack   (...)  the fields of an inner record
//   A capital letter is the inner record of that name.
//
// A text, device or site is its number, or 0 and then its definition.
const std::map<char, std::string_view> inner_layouts{
    {'L', "nn"},                                                  // Level
    {'C', "*(nnnnn)nnn"},                                         // Curve
    {'H', "stnnn?nk"},                                            // Held
    {'M', "snnt"},                                                // Moment
    {'P', "nnLn"},                                                // Span
    {'R', "nnnn"},                                                // Releases
    {'V', "(dnn?n)Ln"},                                           // DriverView
    {'O', "nnn*(sn)*(nns*(sn))nn"},                               // OomLayout
    {'D', "nLLLnnnnnnMn?(MnL?nnnO)?V?VCnnnnnnn*(n(nsn))*(tt)"}};  // DeviceState

/// By the kind of record, which is the same in both versions.
const std::map<std::uint64_t, std::string_view> event_layouts{
    {2, "n"},     {3, "nn"},   {4, "dsnnnn"},    {5, "dnn"},    {6, "dsn?nt"},
    {7, "snnn"},  {8, "dnnn"}, {9, "dLL"},       {10, "dn"},    {11, "dtt"},
    {12, "ntnn"}, {13, "n"},   {14, ""},         {15, "dnn?n"}, {16, ""},
    {17, "ns"},   {18, "nn"},  {19, "stnnn?nk"}, {20, "nn"}};

constexpr std::uint64_t text_kind = 21;
constexpr std::uint64_t device_name_kind = 22;
constexpr std::uint64_t frame_kind = 23;
constexpr std::uint64_t site_kind = 24;
constexpr std::uint64_t key_kind = 25;
constexpr std::uint64_t process_kind = 26;

/// The layout of the value at the front of `layout`, which is taken off.
std::string_view take_layout(std::string_view& layout) {
  std::size_t length = layout.find_first_not_of("?*");
  int depth = 0;
  do {
    depth += layout[length] == '(' ? 1 : layout[length] == ')' ? -1 : 0;
    ++length;
  } while (depth > 0);
  const std::string_view first = layout.substr(0, length);
  layout.remove_prefix(length);
  return first;
}

}  // namespace

void Version1Upgrader::put_record(std::uint64_t kind, const ByteWriter& fields,
                                  std::uint64_t microseconds) {
  put_head(out_, {Tag::record, kind, microseconds});
  out_.text(fields.bytes());
}

std::uint64_t Version1Upgrader::read_name(std::uint64_t kind, std::uint64_t& count) {
  if (const std::uint64_t number = in_.varint(); number != 0) return number;
  const std::string_view name = in_.text();
  ByteWriter fields;
  put_field(fields, 1, name);
  put_record(kind, fields);
  if (kind == device_name_kind && name == "cpu") cpu_ = count + 1;
  return ++count;
}

std::uint64_t Version1Upgrader::read_site() {
  if (const std::uint64_t number = in_.varint(); number != 0) return number;
  put_record(site_kind, upgrade_fields("dknnnnnnntkn"));
  return ++sites_;
}

/// The innermost caller that is defined, a count, and the new frames from the outside in.
std::uint64_t Version1Upgrader::read_stack() {
  std::uint64_t stack = in_.varint();
  for (std::size_t left = in_.count(); left > 0; --left) {
    ByteWriter fields;
    put_field(fields, 1, stack);
    upgrade_value("t", 2, fields);
    upgrade_value("t", 3, fields);
    upgrade_value("n", 4, fields);
    put_record(frame_kind, fields);
    stack = ++stacks_;
  }
  return stack;
}

void Version1Upgrader::upgrade_value(std::string_view layout, std::uint64_t number,
                                     ByteWriter& fields) {
  switch (layout.front()) {
    case 'n':
      return put_field(fields, number, in_.varint());
    case 't':
      return put_field(fields, number, read_name(text_kind, texts_));
    case 'd':
      return put_field(fields, number, read_name(device_name_kind, devices_));
    case 's':
      return put_field(fields, number, read_site());
    case 'k':
      return put_field(fields, number, read_stack());
    case '?':
      if (in_.varint() != 0) upgrade_value(layout.substr(1), number, fields);
      return;
    case '*':
      for (std::size_t left = in_.count(); left > 0; --left) {
        upgrade_value(layout.substr(1), number, fields);
      }
      return;
    case '(':
      return put_field(fields, number, upgrade_fields(layout.substr(1, layout.size() - 2)).bytes());
    default:
      return put_field(fields, number, upgrade_fields(inner_layouts.at(layout.front())).bytes());
  }
}

ByteWriter Version1Upgrader::upgrade_fields(std::string_view layout) {
  ByteWriter fields;
  for (std::uint64_t number = 1; !layout.empty(); ++number) {
    upgrade_value(take_layout(layout), number, fields);
  }
  return fields;
}

std::string_view Version1Upgrader::upgrade_checkpoint(std::string_view payload) {
  in_ = ByteReader(payload);
  put_record(process_kind, upgrade_fields("nnnn*(sR)Rnn*(sH)*(t(HH))*(nC)*((ntnn)*(dP))"
                                          "*((tn)(nn*(d(Pnn))))"));
  // Three lists follow: devices, blocks and sites.
  std::uint64_t kind = process_kind;
  for (const std::string_view layout : {"dD", "dsnnnnn", "dsn(nnnnn)?((nnnnn)(nnnnn)nnnnnn)"}) {
    ++kind;
    for (std::size_t left = in_.count(); left > 0; --left) put_record(kind, upgrade_fields(layout));
  }
  return out_.bytes();
}

/// Key 0 announces a new one.
void Version1Upgrader::upgrade_allocation(std::uint64_t key, std::uint64_t microseconds) {
  if (key == 0) {
    ByteWriter fields = upgrade_fields("dstnn");
    ByteReader first(fields.bytes());
    has_address_.push_back(read_field(first).value != cpu_);
    constexpr std::uint64_t has_address_field = 6;
    put_field(fields, has_address_field, has_address_.back() ? 1U : 0U);
    put_record(key_kind, fields);
    key = has_address_.size();
  }
  if (key > has_address_.size()) throw Malformed("a key is used before it is defined");
  put_head(out_, {Tag::allocate, key, microseconds});
  if (!has_address_[key - 1]) return;
  const std::uint64_t code = in_.varint();
  out_.varint(code);
  if (code == full_address) out_.varint(in_.varint());
}

std::string_view Version1Upgrader::upgrade_events(std::string_view payload) {
  out_.clear();
  for (in_ = ByteReader(payload); in_.remaining() > 0;) {
    const EntryHead head = read_head(in_);
    if (head.tag == Tag::allocate) {
      upgrade_allocation(head.number, head.microseconds);
    } else if (head.tag != Tag::record) {
      put_head(out_, head);
    } else if (const auto known = event_layouts.find(head.number); known != event_layouts.end()) {
      put_record(head.number, upgrade_fields(known->second), head.microseconds);
    } else {
      throw Malformed("an event is of no known kind");
    }
  }
  return out_.bytes();
}

}  // namespace memgauge::formats
