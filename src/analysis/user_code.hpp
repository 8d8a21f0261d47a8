#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ledger/history.hpp"
#include "memgauge/report.hpp"
#include "model/code_map.hpp"

namespace memgauge::analysis {

/// Finds the line of a stack that the user can change.
class UserCode {
 public:
  explicit UserCode(LedgerView source);

  /// The innermost frame outside every library. Failing that, the innermost frame outside PyTorch
  /// and Python, as when the user's program is an installed package.
  std::optional<SourceLine> line_of(StackId stack);

  /// The innermost frame in a package that `line_of`'s frame called, PyTorch and Python aside.
  std::optional<SourceLine> package_line_of(StackId stack);

  /// What a report calls the file. Only a notebook's cell has another name: "Cell 7".
  [[nodiscard]] std::string name_of(std::string_view file)
      const;  /// Those of its last runs, the newest first. Empty for any other file.
  [[nodiscard]] std::vector<std::string_view> names_of_cell(std::string_view file) const;
  /// As `line_of`, but a cell that has run again since has the number that it had in that round.
  std::optional<SourceLine> line_in_round(StackId stack, std::uint64_t round);

  [[nodiscard]] const CodeMap& map() const { return map_; }
  [[nodiscard]] bool is_users(std::string_view file) const { return map_.find(file).is_users(); }
  bool is_users(TextId file) { return origin_of(file) == Origin::user; }

  /// PyTorch's, Python's or generated.
  bool is_runtime(TextId file) { return origin_of(file) == Origin::runtime; }

  /// See SourceFile. Empty for the user's own.
  const std::string& library_path_of(TextId file);

  /// A hash of the functions that `line_of`'s frame called, which names no line number.
  std::uint64_t callees_of(StackId stack);

 private:
  enum class Origin : std::uint8_t { unexamined, runtime, package, user };
  struct Choice {
    StackId frame = StackId::none;
    Origin origin = Origin::unexamined;
    StackId package_frame = StackId::none;
  };

  [[nodiscard]] Origin classify(std::string_view file) const;
  Origin origin_of(TextId file);
  Choice choose(StackId stack);
  [[nodiscard]] std::optional<SourceLine> describe(StackId frame) const;

  const Catalog* catalog_;
  const Ledger* ledger_;
  CodeMap map_;
  std::vector<Origin> origins_;
  std::vector<Choice> choices_;
  std::unordered_map<TextId, std::string> library_paths_;
};

}  // namespace memgauge::analysis
