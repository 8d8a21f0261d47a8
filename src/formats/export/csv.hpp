#pragma once

#include <string>
#include <string_view>

#include "memgauge/report.hpp"
#include "model/step_row.hpp"

namespace memgauge::formats {

constexpr std::string_view step_csv_header =
    "rank,pid,hostname,step,seconds,device,allocated,peak_allocated,reserved,peak_reserved,"
    "peak_stage,events,ooms,rss\n";

/// One line. Text that a spreadsheet would take for a formula gets a leading apostrophe.
std::string step_csv(const ProcessReport& process, const StepRow& row);

}  // namespace memgauge::formats
