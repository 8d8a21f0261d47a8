#include "analysis/user_code.hpp"

#include <algorithm>
#include <array>

#include "model/facts.hpp"
#include "model/text.hpp"

namespace memgauge::analysis {
namespace {

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Code that was made at run time. Typed-in code has such names too, and is the user's.
bool is_generated(std::string_view file) {
  constexpr std::array typed_in{"<stdin", "<ipython", "<python-input", "<console"};
  if (contains(file, "/torchinductor_")) return true;
  // A snapshot does not say where its libraries were.
  if (contains(file, "-packages/torch/")) return true;
  if (contains(file, "/lib/python3.") && !contains(file, "-packages/")) return true;
  return file.starts_with('<') && std::ranges::none_of(typed_in, [file](const char* prefix) {
           return file.starts_with(prefix);
         });
}

}  // namespace

UserCode::UserCode(Books books) : catalog_(&books.catalog) {
  const auto folders =
      find_fact(books.catalog, books.ledger.device(DeviceId::process), fact::library_folders);
  library_folders_ = split(folders.value_or(""), '\n');
}

UserCode::Origin UserCode::classify(std::string_view file) const {
  // `python -c`, but also a dataclass's methods: only as good as a package's line.
  if (file == "<string>") return Origin::package;
  if (is_generated(file)) return Origin::runtime;
  for (const std::string_view folder : library_folders_) {
    const bool inside = file.starts_with(folder) && file.substr(folder.size()).starts_with('/');
    if (inside && !contains(file.substr(folder.size()), "-packages/")) return Origin::runtime;
  }
  const bool installed = contains(file, "/site-packages/") || contains(file, "/dist-packages/");
  return installed ? Origin::package : Origin::user;
}

UserCode::Origin UserCode::origin_of(TextId file) {
  Origin& origin = grown_to(origins_, file);
  if (origin == Origin::unexamined) origin = classify((*catalog_)[file]);
  return origin;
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
  return SourceLine{(*catalog_)[found.file], found.line, (*catalog_)[found.function]};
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
