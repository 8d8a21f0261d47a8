#include "analysis/report/caveats.hpp"

#include <algorithm>
#include <array>

#include "analysis/outcome.hpp"
#include "model/metadata.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

struct Guess {
  /// As the recording names it.
  const char* library;
  const char* kind;
  const char* errs;
  /// Whether the recorded bytes are how far the figures may be off. If not, the summary has them.
  enum : std::uint8_t { sized, unsized, harmless } size;
  const char* summary;
};

constexpr auto guesses = std::to_array<Guess>(
    {{"ctc_lengths", "ctc_lengths", "either", Guess::unsized,
      "on a real GPU this PyTorch fails in ctc_loss, because the lengths are int32 tensors on the "
      "CPU; pass them as lists, as was done here"},
     {"cudnn", "cudnn", "either", Guess::sized, "cuDNN's workspaces are estimated"},
     {"cudnn_ctc", "cudnn_ctc", "either", Guess::sized, "the CTC loss's workspace is estimated"},
     {"cudnn_rnn", "cudnn_rnn", "either", Guess::sized,
      "the scratch space of cuDNN's recurrent layers is estimated"},
     {"cufft", "cufft", "either", Guess::sized, "the workspaces of FFTs are estimated"},
     {"cusolver", "cusolver", "either", Guess::sized,
      "the workspaces of torch.linalg's solvers are estimated"},
     {"cusparse", "cusparse", "either", Guess::sized,
      "the buffers and results of sparse operators are estimated"},
     {"dispatch_mode", "dispatch_mode", "either", Guess::unsized,
      "this PyTorch build makes a few extra copies while its operators are watched"},
     {"frames", "frames", "either", Guess::unsized,
      "memgauge cannot read this Python's frames, so it cannot see what invented values decide"},
     {"kernels", "kernels", "either", Guess::unsized,
      "the installed PyTorch, or an extension, has no kernels for this GPU, so on a real one the "
      "program needs another build; see torch.cuda.get_arch_list()"},
     {"managed", "managed", "low", Guess::harmless,
      "{} of managed memory, such as a paged optimizer's state, is not counted: it moves to the "
      "host when the GPU is full"},
     {"nccl", "nccl", "low", Guess::sized,
      "{} is set aside for NCCL's buffers, and they can take twice that"},
     {"nccl_left_out", "nccl", "low", Guess::sized,
      "NCCL's buffers, about {}, are not subtracted from --capacity"},
     {"offload", "offload", "low", Guess::unsized,
      "{} of weights were offloaded to the CPU or disk, which is slow"},
     {"weights", "weights", "either", Guess::unsized,
      "code on the CPU used weights that were not downloaded or initialised, and read zeros; "
      "--download-weights gives it the real ones"}});

Caveat caveat_for(const Guess& guess, std::uint64_t bytes) {
  Caveat caveat{guess.kind, guess.errs, guess.summary, std::nullopt};
  if (const std::size_t at = caveat.summary.find("{}"); at != std::string::npos) {
    caveat.summary.replace(at, 2, format_size(bytes));
  }
  if (guess.size != Guess::unsized) caveat.size = guess.size == Guess::sized ? bytes : 0;
  return caveat;
}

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

bool outweighs(const Caveat& one, const Caveat& other) {
  // A line in a model runs for many layers, and has collapsed only if it selects nothing in all.
  if (other.kind == empty_caveat && one.kind == "shape" && one.where == other.where) return true;
  // Checkpointing repeats a forward pass on a thread that has none of the user's lines.
  return one.kind == other.kind && one.where && !other.where;
}

void add_steering(ProcessView& view, std::vector<Caveat>& caveats) {
  for (const auto& [lines, use] : view.metadata().with_prefix(metadata::value_read_prefix)) {
    Caveat caveat{"control_flow", "either", "which code runs depends on an invented value",
                  view.users_line_in(lines)};
    if (use == metadata::steered_size) {
      caveat = {"shape", "low", "a tensor's size depends on an invented value", caveat.where};
    } else if (use == metadata::steered_to_nothing) {
      caveat = {std::string(empty_caveat), "low", "a tensor is empty because of an invented value",
                caveat.where};
    }
    caveat.summary += package_in(view.user_code().map(), lines);
    add(caveats, std::move(caveat));
  }
  const std::vector<Caveat> all = caveats;
  std::erase_if(caveats, [&all](const Caveat& caveat) {
    return std::ranges::any_of(all,
                               [&caveat](const Caveat& other) { return outweighs(other, caveat); });
  });
  if (view.metadata().has(metadata::over_value_budget)) {
    add(caveats, {"value_budget", "either",
                  "some values were invented only because they are too large to keep or compute; "
                  "to allow more, set MEMGAUGE_VALUE_BUDGET=4GiB",
                  std::nullopt});
  }
  const std::string percent = view.metadata().text(metadata::percent_without_gradient).value_or("");
  if (!percent.empty()) {
    add(caveats, {std::string(no_gradient_caveat), "low",
                  percent + "% of the trainable parameters never got a gradient", std::nullopt});
  }
}

/// Only if the failing instruction was given an invented value, or one steered the failing step.
void add_suspected_read(ProcessView& view, std::vector<Caveat>& caveats) {
  const auto exception = view.metadata().text(metadata::exception);
  if (!exception || view.metadata().has(metadata::exception_is_oom)) return;
  const MetadataReader reader = view.metadata();
  std::optional<std::string> lines;
  if (reader.text(metadata::last_value_error_type) == exception) {
    lines = reader.text(metadata::last_value_error);
  } else if (reader.text(metadata::last_steering_step) == std::to_string(view.state().steps)) {
    lines = reader.text(metadata::last_steering);
  }
  if (!lines) return;
  add(caveats, {std::string(exception_caveat), "either",
                "the program used an invented value shortly before it failed" +
                    package_in(view.user_code().map(), *lines),
                view.users_line_in(*lines)});
}

}  // namespace

void add_caveats(ProcessView& view, std::vector<Caveat>& caveats) {
  add_steering(view, caveats);
  add_suspected_read(view, caveats);
  for (const Guess& guess : guesses) {
    const std::string key = std::string(metadata::guessed_prefix) + guess.library;
    if (const auto bytes = view.metadata().number<std::uint64_t>(key)) {
      add(caveats, caveat_for(guess, *bytes));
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
