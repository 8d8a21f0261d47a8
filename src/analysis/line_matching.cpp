#include "analysis/line_matching.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace memgauge::analysis {
namespace {

/// Bounds the time when thousands of files share a name.
constexpr std::size_t most_file_pairs = 100'000;
/// What a line calls survives an edit best, and its number worst. Any two outweigh the third.
constexpr int same_work_score = 4;
constexpr int same_bytes_score = 3;
constexpr int same_number_score = 2;

/// One side's line.
struct Entry {
  SourceLine where;
  std::uint64_t bytes = 0;
  std::uint64_t signature = 0;
};
using Entries = std::vector<Entry>;

/// Past this many pairs of lines in one function, only lines with the same number are paired.
constexpr std::size_t most_pairs = 4'000'000;

std::string_view base_name(std::string_view file) { return file.substr(file.rfind('/') + 1); }

std::size_t common_ending(std::string_view a, std::string_view b) {
  return static_cast<std::size_t>(std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first -
                                  a.rbegin());
}

std::set<std::string> files_of(std::span<const LineBytes> lines) {
  std::set<std::string> files;
  for (const LineBytes& line : lines) {
    if (line.where) files.insert(line.where->file);
  }
  return files;
}

/// Each old file's new name: the one with the same base name whose path ends most like it. If one
/// file is then left on each side, it is taken to have been renamed.
std::map<std::string, std::string> match_files(const std::set<std::string>& before,
                                               std::set<std::string> after) {
  std::multimap<std::string_view, const std::string*> by_base;
  for (const std::string& file : after) by_base.emplace(base_name(file), &file);
  std::vector<std::tuple<std::size_t, std::string, std::string>> candidates;
  for (const std::string& file : before) {
    const auto [first, last] = by_base.equal_range(base_name(file));
    for (auto at = first; at != last && candidates.size() < most_file_pairs; ++at) {
      candidates.emplace_back(common_ending(file, *at->second), file, *at->second);
    }
  }
  std::ranges::sort(candidates, std::greater{});
  std::map<std::string, std::string> names;
  for (const auto& [likeness, was, is] : candidates) {
    if (!names.contains(was) && after.erase(is) > 0) names[was] = is;
  }
  const bool is_renamed = after.size() == 1 && names.size() + 1 == before.size();
  for (const std::string& file : before)
    names.try_emplace(file, is_renamed ? *after.begin() : file);
  return names;
}

/// Zero if they cannot be the same line.
int likeness(const Entry& was, const Entry& is) {
  const bool same_work = was.signature == is.signature;
  const bool same_bytes = was.bytes == is.bytes;
  const bool same_number = was.where.line == is.where.line;
  return (same_work ? same_work_score : 0) + (same_bytes ? same_bytes_score : 0) +
         (same_number ? same_number_score : 0);
}

/// Pairs the lines of two runs, function by function and then across functions.
class Matcher {
 public:
  /// The lines of one function: the likest pairing that keeps their order.
  void align(Entries before, Entries after) {
    for (Entries* side : {&before, &after}) std::ranges::sort(*side, {}, &Entry::where);
    const std::size_t width = after.size() + 1;
    if ((before.size() + 1) * width > most_pairs) {
      pair_by(before, after, [](const Entry& entry) { return entry.where.line; });
      leave(before, after);
      return;
    }
    std::vector<int> best((before.size() + 1) * width);
    for (std::size_t i = before.size(); i-- > 0;) {
      for (std::size_t j = after.size(); j-- > 0;) {
        best[(i * width) + j] =
            std::max({best[((i + 1) * width) + j], best[(i * width) + j + 1],
                      best[((i + 1) * width) + j + 1] + likeness(before[i], after[j])});
      }
    }
    std::size_t i = 0;
    std::size_t j = 0;
    while (i < before.size() && j < after.size()) {
      const int score = likeness(before[i], after[j]);
      if (score > 0 && best[(i * width) + j] == best[((i + 1) * width) + j + 1] + score) {
        pair(before[i++], after[j++]);
      } else if (best[(i * width) + j] == best[((i + 1) * width) + j]) {
        gone_.push_back(before[i++]);
      } else {
        added_.push_back(after[j++]);
      }
    }
    leave(std::span(before).subspan(i), std::span(after).subspan(j));
  }

  /// What is left may have changed places, or moved to another function.
  std::vector<LineChange> finish() && {
    pair_by(gone_, added_, [](const Entry& e) { return std::pair(e.signature, e.bytes); });
    for (const Entry& was : gone_) changes_.push_back({was.where, {}, {"", was.bytes, {}}});
    for (const Entry& is : added_) changes_.push_back({{}, is.where, {"", {}, is.bytes}});
    return std::move(changes_);
  }

 private:
  void pair(const Entry& was, const Entry& is) {
    changes_.push_back({was.where, is.where, {"", was.bytes, is.bytes}});
  }

  void leave(std::span<const Entry> before, std::span<const Entry> after) {
    gone_.insert(gone_.end(), before.begin(), before.end());
    added_.insert(added_.end(), after.begin(), after.end());
  }

  /// Takes the pairs out of both lists.
  template <class Key>
  void pair_by(Entries& before, Entries& after, Key key_of) {
    std::multimap<std::invoke_result_t<Key, const Entry&>, Entry> waiting;
    for (const Entry& is : std::exchange(after, {})) waiting.emplace(key_of(is), is);
    for (const Entry& was : std::exchange(before, {})) {
      const auto at = waiting.lower_bound(key_of(was));
      if (at == waiting.end() || at->first != key_of(was)) {
        before.push_back(was);
      } else {
        pair(was, at->second);
        waiting.erase(at);
      }
    }
    for (const auto& [key, is] : waiting) after.push_back(is);
  }

  std::vector<LineChange> changes_;
  Entries gone_;
  Entries added_;
};

}  // namespace

std::vector<LineChange> match_lines(std::span<const LineBytes> before,
                                    std::span<const LineBytes> after) {
  const auto new_names = match_files(files_of(before), files_of(after));
  std::map<std::pair<std::string, std::string>, std::pair<Entries, Entries>> functions;
  LineChange unplaced;
  for (const LineBytes& line : before) {
    if (const auto& where = line.where) {
      functions[{new_names.at(where->file), where->function}].first.push_back(
          {*where, line.bytes, line.signature});
    } else {
      unplaced.bytes.before = line.bytes;
    }
  }
  for (const LineBytes& line : after) {
    if (const auto& where = line.where) {
      functions[{where->file, where->function}].second.push_back(
          {*where, line.bytes, line.signature});
    } else {
      unplaced.bytes.after = line.bytes;
    }
  }
  Matcher matcher;
  for (auto& [name, sides] : functions) {
    matcher.align(std::move(sides.first), std::move(sides.second));
  }
  std::vector<LineChange> changes = std::move(matcher).finish();
  if (unplaced.bytes.before || unplaced.bytes.after) changes.push_back(unplaced);
  return changes;
}

}  // namespace memgauge::analysis
