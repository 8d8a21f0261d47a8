#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "memgauge/report.hpp"
#include "model/event.hpp"

namespace memgauge::analysis {

/// "1,200".
std::string grouped(std::uint64_t number);

/// "1 step", "1,200 steps". `plural` is for nouns that do not just add an s.
std::string counted(std::uint64_t number, std::string_view noun, std::string_view plural = {});

/// "once", "12 times".
std::string how_often(std::uint64_t count);

/// "0.4 ms", "12 s", "3.5 h".
std::string format_duration(Time microseconds);

/// "train.py:12", "Cell 7, line 3".
std::string format_place(const SourceLine& place);

/// "37%".
std::string percent(std::uint64_t part, std::uint64_t whole);

/// "9.4 times".
std::string times(std::uint64_t larger, std::uint64_t smaller);

}  // namespace memgauge::analysis
