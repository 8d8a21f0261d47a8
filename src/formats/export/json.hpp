#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "memgauge/report.hpp"

// What the writers of JSON share.

namespace memgauge::formats {

using Json = nlohmann::ordered_json;

constexpr int schema_version = 1;

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json(nullptr);
}

Json outcome_json(Outcome outcome);
Json line_json(const std::optional<SourceLine>& where);
Json finding_json(const Finding& finding);

/// ASCII only, so that no terminal or locale can misread it. An `indent` of -1 gives one line.
inline std::string text_of(const Json& json, int indent = 1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace memgauge::formats
