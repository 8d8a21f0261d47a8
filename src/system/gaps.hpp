#pragma once

#include <exception>
#include <string>
#include <utility>
#include <vector>

// What this process has failed to measure. Every recording takes it from here, again and again,
// because memory may be too short to record a failure at the moment when it happens.
namespace memgauge::system {

/// `sentence` is a literal, for the report's reader. Takes no lock and no memory.
void note_gap(const char* sentence) noexcept;

/// After an error of our own, no later figure could be trusted. Notes the gap, and warns.
void stop_measuring(const std::exception& error) noexcept;
bool has_stopped_measuring() noexcept;

/// The gaps so far, as keys and values of metadata.
std::vector<std::pair<std::string, std::string>> metadata_of_gaps();

}  // namespace memgauge::system
