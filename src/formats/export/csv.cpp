#include "formats/export/csv.hpp"

#include <algorithm>

#include "model/text.hpp"

namespace memgauge::formats {
namespace {

std::string text_cell(std::string_view text) {
  std::string plain = printable(text);
  const std::size_t first = plain.find_first_not_of(' ');
  const bool is_formula =
      first != std::string::npos && std::string_view("=+-@").find(plain[first]) != plain.npos;
  // Some spreadsheets split at semicolons too.
  if (!is_formula && plain.find_first_of(",;\"") == std::string::npos) return plain;
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char c : plain) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

template <class Number>
std::string number_cell(const std::optional<Number>& number) {
  return number ? std::to_string(*number) : "";
}

std::string seconds_cell(Time time) {
  constexpr Time second = 1'000'000;
  return std::to_string(time / second) + "." + std::to_string(second + (time % second)).substr(1);
}

}  // namespace

std::string step_csv(const ProcessReport& process, const StepRow& row) {
  const auto device = std::ranges::find(process.devices, row.device, &DeviceReport::device);
  const bool is_listed = device != process.devices.end();
  const bool has_cache = is_listed && device->peak_reserved;
  const bool is_counted = is_listed && device->source != "counters";
  const auto known = [](bool is_known, std::uint64_t number) {
    return is_known ? std::to_string(number) : "";
  };
  std::string line;
  for (const std::string& cell :
       {number_cell(process.rank), process.is_snapshot ? "" : std::to_string(process.pid),
        text_cell(process.hostname), number_cell(row.step), seconds_cell(row.time),
        text_cell(row.device), std::to_string(row.end.allocated),
        std::to_string(row.peak.allocated), known(has_cache, row.end.reserved),
        known(has_cache, row.peak.reserved), text_cell(row.peak_stage.value_or("")),
        known(is_counted, row.events), std::to_string(row.ooms), number_cell(row.rss)}) {
    line.append(cell).push_back(',');
  }
  line.back() = '\n';
  return line;
}

}  // namespace memgauge::formats
