#include "simulate/gpu_names.hpp"

#include <algorithm>
#include <regex>
#include <set>
#include <string>
#include <vector>

#include "memgauge/error.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

// A name is a set of words. It means a preset if it has every word of the preset's key, and none
// that the preset lacks: "4090 Laptop" is another card, with less memory.
namespace memgauge::simulate {
namespace {

using Words = std::set<std::string, std::less<>>;

/// Words that tell no two presets apart.
constexpr std::string_view filler = "nvidia tesla geforce rtx gpu virtual gb gib g";
constexpr std::string_view digits = "0123456789";

std::string with_blanks_between_words(std::string_view text) {
  std::string plain = lower_case(text);
  std::ranges::replace_if(
      plain,
      [](char each) {
        return std::string_view("-_,()\t\r\n").find(each) != std::string_view::npos;
      },
      ' ');
  return plain;
}

std::string all_text_of(const GpuPreset& gpu) {
  return std::string(gpu.key) + " " + std::string(gpu.name) + " " + std::string(gpu.other_words);
}

/// The length of the number or the known word that `text` starts with, or else of all of it.
std::size_t first_word_length(std::string_view text) {
  static const std::string known = [] {
    std::string all(filler);
    for (const GpuPreset& gpu : gpu_presets()) all += " " + all_text_of(gpu);
    return with_blanks_between_words(all);
  }();
  static const std::vector<std::string_view> vocabulary = split(known, ' ');
  std::size_t length = std::min(text.find_first_not_of(digits), text.size());
  if (length > 0) return length;
  for (const std::string_view word : vocabulary) {
    // Not a lone letter, or "gh200" would be "g" and "h200".
    if (word.size() > 1 && text.starts_with(word)) length = std::max(length, word.size());
  }
  return length > 0 ? length : text.size();
}

/// Also splits words that were run together, as in "rtx4070ti".
Words words_in(std::string_view text) {
  Words words;
  const std::string plain = with_blanks_between_words(text);
  for (std::string_view rest : split(plain, ' ')) {
    while (!rest.empty()) {
      const std::size_t length = first_word_length(rest);
      words.emplace(rest.substr(0, length));
      rest.remove_prefix(length);
    }
  }
  for (const std::string_view word : split(filler, ' ')) words.erase(std::string(word));
  return words;
}

template <class Wanted>
std::vector<const GpuPreset*> presets_where(Wanted wanted) {
  std::vector<const GpuPreset*> found;
  for (const GpuPreset& gpu : gpu_presets()) {
    if (wanted(gpu)) found.push_back(&gpu);
  }
  return found;
}

std::string keys_of(const std::vector<const GpuPreset*>& gpus) {
  std::set<std::string_view> sorted;
  for (const GpuPreset* gpu : gpus) sorted.insert(gpu->key);
  std::string keys;
  for (const std::string_view key : sorted) keys += (keys.empty() ? "" : ", ") + std::string(key);
  return keys;
}

/// "a100" of "A100-80", and "4070" of "RTX-4070-Ti".
std::string model_of(const GpuPreset& gpu) {
  const std::string plain = with_blanks_between_words(gpu.key);
  const std::vector<std::string_view> words = split(plain, ' ');
  return std::string(*std::ranges::find_if(words, [](std::string_view word) {
    return word.find_first_of(digits) != std::string_view::npos;
  }));
}

std::vector<const GpuPreset*> presets_of_the_model(const Words& typed) {
  return presets_where([&typed](const GpuPreset& gpu) { return typed.contains(model_of(gpu)); });
}

struct CountedName {
  std::string count;
  Words words;
};

/// Clouds put the number of GPUs in the name: "1x A100", "gpu_8x_h100", "H100:8", "T4 x2".
CountedName parse_name(std::string_view name) {
  static const std::regex count_pattern(R"(\b(\d{1,2}) ?x|(?::|\bx ?)(\d{1,2})$)");
  const std::string plain = with_blanks_between_words(trimmed(name));
  std::smatch match;
  if (!std::regex_search(plain, match, count_pattern)) return {"1", words_in(plain)};
  return {match.str(1) + match.str(2), words_in(match.prefix().str() + " " + match.suffix().str())};
}

}  // namespace

bool mentions_gpu(std::string_view text) {
  return !presets_of_the_model(parse_name(text).words).empty();
}

const GpuPreset& find_gpu(std::string_view name) {
  const CountedName parsed = parse_name(name);
  if (parsed.count != "1") {
    throw Error(in_quotes(name) + " is " + parsed.count +
                " GPUs; name one, and give their number with --count or fit's --world-size");
  }
  const Words& typed = parsed.words;
  const auto could_be = [&typed](const GpuPreset& gpu) {
    return !typed.empty() && std::ranges::includes(words_in(all_text_of(gpu)), typed);
  };
  const auto named = presets_where([&](const GpuPreset& gpu) {
    return could_be(gpu) && std::ranges::includes(typed, words_in(gpu.key));
  });
  if (named.size() == 1) return *named.front();
  const auto candidates = presets_where(could_be);
  if (candidates.size() > 1) {
    throw Error(in_quotes(name) +
                " could be more than one GPU; name it in full: " + keys_of(candidates));
  }
  const auto similar = candidates.empty() ? presets_of_the_model(typed) : candidates;
  const std::string unknown = in_quotes(name) + " is not a known GPU; ";
  const std::string advice = ", and add --capacity if your GPU's memory differs";
  if (similar.size() != 1) {
    const auto all = presets_where([](const GpuPreset&) { return true; });
    throw Error(unknown + "choose one of " + keys_of(similar.empty() ? all : similar) + advice);
  }
  const GpuPreset& gpu = *similar.front();
  // The model and its memory are enough, as in "H100 94GB".
  const auto is_size = [&gpu](const std::string& word) {
    return word != model_of(gpu) && word.find_first_not_of(digits) == std::string::npos;
  };
  if (could_be(gpu) && typed.contains(model_of(gpu)) && std::ranges::any_of(typed, is_size)) {
    return gpu;
  }
  throw Error(unknown + "the nearest is " + std::string(gpu.key) + ", which has " +
              format_size(gpu.total_mib * mib) + ". Name that one" + advice);
}

}  // namespace memgauge::simulate
