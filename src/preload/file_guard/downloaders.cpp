#include "preload/file_guard/downloaders.hpp"

#include <cstdlib>
#include <span>

#include "preload/file_guard/path.hpp"
#include "preload/file_guard/settings.hpp"

namespace memgauge::file_guard {
namespace {

using Arguments = std::span<char* const>;

/// Git leaves the network to its children, which inherit this.
constexpr const char* git_is_fetching = "MEMGAUGE_GUARD_FETCHING";

/// The options that a download may have. Any other might send something.
struct Options {
  std::string_view letters;
  /// The rest of the word is such a letter's value.
  std::string_view letters_with_value;
  std::string_view words;
};

constexpr Options curl{
    "#46fIJkLNORsSv", "ACHmoruw",
    "compressed connect-timeout continue-at create-dirs fail head header insecure "
    "location max-time no-progress-meter output output-dir progress-bar range "
    "remote-header-name remote-name retry retry-delay show-error silent url user "
    "user-agent"};
constexpr Options wget{"46cNqrSv", "nOoPTtU",
                       "content-disposition continue directory-prefix header no-check-certificate "
                       "no-clobber no-parent no-verbose output-document password progress quiet "
                       "recursive show-progress timeout timestamping tries user user-agent"};

constinit bool is_download = false;

bool has(std::string_view list, std::string_view word) {
  return any_part(list, ' ', [word](std::string_view each) { return each == word; });
}

/// The number of words with which `arguments` starts by naming a method that reads, as `-X GET`.
std::size_t words_of_read_method(Arguments arguments) {
  if (has("-XGET -XHEAD --method=GET --method=HEAD", arguments[0])) return 1;
  const bool has_value = arguments.size() > 1 && has("GET HEAD", arguments[1]);
  return has_value && has("-X --request --method", arguments[0]) ? 2 : 0;
}

bool has_only(const Options& options, Arguments arguments) {
  const auto is_harmless = [&options](std::string_view word) {
    if (word.starts_with("--")) return has(options.words, after(before(word, word.find('=')), 2));
    if (!word.starts_with('-')) return true;
    const std::size_t other = word.find_first_not_of(options.letters, 1);
    return other == std::string_view::npos ||
           options.letters_with_value.find(word[other]) != std::string_view::npos;
  };
  while (!arguments.empty()) {
    const std::size_t skipped = words_of_read_method(arguments);
    if (skipped == 0 && !is_harmless(arguments[0])) return false;
    arguments = arguments.subspan(std::max<std::size_t>(skipped, 1));
  }
  return true;
}

std::string_view git_command(Arguments arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (*arguments[i] != '-') return arguments[i];
    if (has("-C -c", arguments[i])) ++i;
  }
  return "";
}

[[gnu::constructor]] void read_arguments(int count, char** words) {
  if (guard_folder().empty() || count == 0) return;
  const std::string_view program = last_name(words[0]);
  const Arguments arguments(words + 1, words + count);
  if (program == "git" && has("clone fetch ls-remote pull", git_command(arguments))) {
    ::setenv(git_is_fetching, "1", 1);
  }
  const auto publishes = [](std::string_view word) { return word == "publish"; };
  is_download = std::getenv(git_is_fetching) != nullptr ||
                (program == "curl" && has_only(curl, arguments)) ||
                (program == "wget" && has_only(wget, arguments)) ||
                (program == "uv" && std::ranges::none_of(arguments, publishes));
}

}  // namespace

bool only_downloads() { return is_download; }

}  // namespace memgauge::file_guard
