#include "analysis/report/caveats.hpp"

#include <algorithm>
#include <array>

#include "model/metadata.hpp"

namespace memgauge::analysis {
namespace {

struct Guess {
  const char* library;
  const char* errs;
  const char* summary;
};

constexpr std::array<Guess, 4> guesses{
    {{"cudnn", "low", "cuDNN's workspaces for convolutions and attention are left out"},
     {"cudnn_rnn", "either", "the scratch space of cuDNN's recurrent layers is estimated"},
     {"kernels", "either",
      "the installed PyTorch, or an extension, has no kernels for this GPU, so on a real one the "
      "program needs another build; see torch.cuda.get_arch_list()"},
     {"nccl", "low", "NCCL's own buffers, often 0.5 to 1 GiB for each group, are left out"}}};

void add(std::vector<Caveat>& caveats, Caveat caveat) {
  const auto is_same = [&caveat](const Caveat& known) {
    return known.kind == caveat.kind && known.where == caveat.where;
  };
  if (std::ranges::none_of(caveats, is_same)) caveats.push_back(std::move(caveat));
}

/// The package that made the read, unless the user's own line did.
std::string package_in(const CodeMap& code, std::string_view lines) {
  for (const std::string_view line : split(lines, '\n')) {
    const std::size_t blank = line.find(' ');
    const SourceFile file = code.find(line.substr(blank + 1));
    if (file.is_users()) break;
    if (file.author == Author::package) {
      return " (in " + file.import_path + ":" + std::string(line.substr(0, blank)) + ")";
    }
  }
  return "";
}

}  // namespace

void add_caveats(ProcessView& view, std::vector<Caveat>& caveats) {
  for (const auto& [lines, use] : view.metadata().with_prefix(metadata::value_read_prefix)) {
    const bool is_shape = use == "shape";
    const std::string summary = is_shape ? "a size depends on GPU values, which read as zero"
                                         : "a branch depends on GPU values, which read as zero";
    add(caveats, {is_shape ? "shape" : "control_flow", is_shape ? "low" : "either",
                  summary + package_in(view.user_code().map(), lines), view.users_line_in(lines)});
  }
  for (const Guess& guess : guesses) {
    if (view.metadata().has(std::string(metadata::guessed_prefix) + guess.library)) {
      add(caveats, {guess.library, guess.errs, guess.summary, std::nullopt});
    }
  }
  std::ranges::sort(caveats, {}, [](const Caveat& each) {
    return std::tuple(!each.where, each.kind, each.where);
  });
}

std::optional<Stop> find_stop(ProcessView& view) {
  const MetadataReader metadata = view.metadata();
  const auto reason = metadata.text(metadata::stopped_by);
  if (!reason) return std::nullopt;
  return Stop{*reason, metadata.text(metadata::stop_detail).value_or(""),
              view.users_line_in(metadata.text(metadata::stop_lines).value_or(""))};
}

}  // namespace memgauge::analysis
