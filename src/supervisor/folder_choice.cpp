#include "supervisor/folder_choice.hpp"

#include <algorithm>
#include <array>

#include "formats/recording/run_folder.hpp"
#include "memgauge/error.hpp"
#include "recorder/job.hpp"
#include "system/system.hpp"

namespace memgauge::supervisor {
namespace {

namespace fs = std::filesystem;

/// Several of them must fit in a file name's 255 bytes.
constexpr std::size_t longest_name_part = 60;

std::string file_name_part(std::string text) {
  text.resize(std::min(text.size(), longest_name_part));
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_' && c != '.'; }, '-');
  return text;
}

std::string local_time() {
  const std::tm parts = system::local_time_now();
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%d-%H%M%S", &parts)};
}

}  // namespace

fs::path prepare_run_folder(const std::optional<fs::path>& requested, const std::string& program,
                            const std::optional<std::string>& launched_job) {
  const std::optional<std::string> shared =
      requested ? std::nullopt : recorder::id_among_tasks(launched_job);
  // An id can come again, and then every task passes over the same used folders.
  for (int attempt = 1; shared; ++attempt) {
    const fs::path folder =
        fs::path("memgauge-runs") /
        ("job-" + file_name_part(*shared) + (attempt == 1 ? "" : "-" + std::to_string(attempt)));
    try {
      recorder::claim_for_job(folder, launched_job);
      return folder;
    } catch (const Error&) {
      if (formats::claim_time(folder) == fs::file_time_type::min()) throw;
    }
  }
  const fs::path folder = requested
                              ? *requested
                              : formats::create_unique_folder(
                                    "memgauge-runs", local_time() + "-" + file_name_part(program));
  recorder::claim_for_job(folder, launched_job);
  return folder;
}

}  // namespace memgauge::supervisor
