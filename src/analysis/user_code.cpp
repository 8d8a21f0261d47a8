#include "analysis/user_code.hpp"

#include <algorithm>

#include "model/metadata.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {
namespace {

CodeMap code_map_of(LedgerView source) {
  const auto text_of = [&source](std::string_view key) {
    return find_metadata(source.catalog, source.ledger.device(DeviceId::process), key).value_or("");
  };
  return CodeMap(text_of(metadata::code_folders), text_of(metadata::library_folders));
}

}  // namespace

UserCode::UserCode(LedgerView source)
    : catalog_(&source.catalog), ledger_(&source.ledger), map_(code_map_of(source)) {}

std::vector<std::string_view> UserCode::names_of_cell(std::string_view file) const {
  const std::string key = std::string(metadata::cell_prefix).append(file);
  return split(find_metadata(*catalog_, ledger_->device(DeviceId::process), key).value_or(""),
               '\n');
}

std::string UserCode::name_of(std::string_view file) const {
  const std::vector<std::string_view> names = names_of_cell(file);
  return std::string(names.empty() ? file : names.front());
}

std::optional<SourceLine> UserCode::line_in_round(StackId stack, std::uint64_t round) {
  std::optional<SourceLine> line = line_of(stack);
  const std::vector<CellRun>& cells = ledger_->state().cells;
  const auto next = std::ranges::upper_bound(cells, round, {}, &CellRun::first_round);
  if (!line || next == cells.begin()) return line;
  const std::string& ran = (*catalog_)[std::prev(next)->name];
  const TextId file = (*catalog_)[choose(stack).frame].file;
  if (std::ranges::count(names_of_cell((*catalog_)[file]), ran) > 0) line->file = ran;
  return line;
}

UserCode::Origin UserCode::classify(std::string_view file) const {
  const Author author = map_.find(file).author;
  if (author == Author::user) return Origin::user;
  return author == Author::package || author == Author::unknown ? Origin::package : Origin::runtime;
}

UserCode::Origin UserCode::origin_of(TextId file) {
  Origin& origin = grown_to(origins_, file);
  if (origin == Origin::unexamined) origin = classify((*catalog_)[file]);
  return origin;
}

const std::string& UserCode::library_path_of(TextId file) {
  const auto [at, is_new] = library_paths_.try_emplace(file);
  if (!is_new) return at->second;
  const SourceFile source = map_.find((*catalog_)[file]);
  if (source.is_torch || !source.is_users()) at->second = source.import_path;
  return at->second;
}

UserCode::Choice UserCode::choose(StackId stack) {
  // Stacks share their callers, so each frame is decided once, from the outside in.
  std::vector<StackId> undecided;
  StackId at = stack;
  for (; at != StackId::none && grown_to(choices_, at).origin == Origin::unexamined;
       at = (*catalog_)[at].caller) {
    undecided.push_back(at);
  }
  Choice choice = grown_to(choices_, at);
  std::ranges::reverse(undecided);
  for (const StackId frame : undecided) {
    const Origin origin = origin_of((*catalog_)[frame].file);
    if (origin >= choice.origin) {
      choice = {frame, origin};
    } else if (origin == Origin::package) {
      choice.package_frame = frame;
    }
    choices_[index_of(frame)] = choice;
  }
  return choice;
}

std::optional<SourceLine> UserCode::describe(StackId frame) const {
  if (frame == StackId::none) return std::nullopt;
  const Frame& found = (*catalog_)[frame];
  return SourceLine{name_of((*catalog_)[found.file]), found.line, (*catalog_)[found.function]};
}

std::optional<SourceLine> UserCode::line_of(StackId stack) { return describe(choose(stack).frame); }

std::uint64_t UserCode::callees_of(StackId stack) {
  constexpr int most_frames = 16;
  const StackId chosen = choose(stack).frame;
  std::uint64_t hash = 0;
  for (int depth = 0; stack != chosen && depth < most_frames; ++depth) {
    const Frame& frame = (*catalog_)[stack];
    hash = mix(hash, std::hash<std::string>{}((*catalog_)[frame.function]));
    stack = frame.caller;
  }
  return hash;
}

std::optional<SourceLine> UserCode::package_line_of(StackId stack) {
  return describe(choose(stack).package_frame);
}

}  // namespace memgauge::analysis
