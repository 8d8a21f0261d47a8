#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// The small text files of /proc and /sys.
namespace memgauge::sensors {

/// At most the first MiB. Nothing if the file cannot be read.
std::optional<std::string> read_text(const std::filesystem::path& file);

/// The rest of the line that starts with `key` and then a colon or a blank.
std::optional<std::string_view> find_field(std::string_view text, std::string_view key);

/// "12", "12 kB", "12 KiB" or "12 MiB", in bytes.
std::optional<std::uint64_t> parse_amount(std::string_view text);

std::optional<std::uint64_t> find_amount(std::string_view text, std::string_view key);

}  // namespace memgauge::sensors
