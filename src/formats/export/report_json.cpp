#include "formats/export/report_json.hpp"

#include <array>
#include <string_view>

#include "formats/export/json.hpp"
#include "model/ids.hpp"
#include "model/kinds.hpp"

namespace memgauge::formats {
namespace {

Json json_of(const Place& place) {
  Json json = line_json(place.where);
  json.update({{"stage", or_null(place.stage)},
               {"step", place.step},
               {"seconds", place.seconds},
               {"without_gradients", place.without_gradients}});
  return json;
}

Json json_of(const LibraryLine& line) {
  Json json = line_json(line.where);
  json["bytes"] = line.bytes;
  return json;
}

Json json_of(const LineBytes& line) {
  Json json = line_json(line.where);
  json["bytes"] = line.bytes;
  json["in_backward"] = line.in_backward;
  json["workspaces"] = line.workspaces;
  json["inside"] = Json::array();
  for (const LibraryLine& inner : line.inside) json["inside"].push_back(json_of(inner));
  return json;
}

Json json_of(const std::optional<FailedRequest>& request) {
  if (!request) return nullptr;
  Json json = json_of(request->place);
  json.update({{"bytes", request->bytes},
               {"allocated", request->allocated},
               {"reserved", request->reserved},
               {"device_free", or_null(request->device_free)},
               {"largest_hole", or_null(request->largest_hole)},
               {"outside", or_null(request->outside)},
               {"context", or_null(request->context)},
               {"other_processes", or_null(request->other_processes)}});
  return json;
}

Json json_of(const TensorRow& row) {
  Json json{{"shape", or_null(row.shape)},          {"dtype", or_null(row.dtype)},
            {"count", or_null(row.count)},          {"bytes", row.bytes},
            {"category", or_null(row.category)},    {"operator", or_null(row.made_by)},
            {"module", or_null(row.module)},        {"holder", or_null(row.holder)},
            {"read_again", or_null(row.read_again)}};
  json.update(line_json(row.where));
  return json;
}

Json json_of(const ModuleBytes& module) {
  return {{"name", or_null(module.name)}, {"bytes", module.bytes}};
}

Json json_of(const std::optional<Categories>& bytes) {
  if (!bytes) return nullptr;
  return {{"parameters", bytes->parameters},   {"gradients", bytes->gradients},
          {"optimizer", bytes->optimizer},     {"activations", bytes->activations},
          {"temporaries", bytes->temporaries}, {"other", bytes->other}};
}

Json json_of(const std::optional<AfterSteps>& range) {
  if (!range) return nullptr;
  return {{"lowest", range->lowest}, {"highest", range->highest}};
}

Json json_of(const std::vector<TrendPoint>& trend) {
  Json list = Json::array();
  for (const auto& [seconds, step, allocated, peak] : trend) {
    list.push_back(
        {{"seconds", seconds}, {"step", step}, {"allocated", allocated}, {"peak", peak}});
  }
  return list;
}

Json json_of(const std::optional<PinnedReport>& pinned) {
  if (!pinned) return nullptr;
  return {{"peak", pinned->peak}, {"locked", pinned->locked}, {"requested", pinned->requested}};
}

Json json_of(const Caveat& caveat) {
  Json json{{"kind", caveat.kind},
            {"errs", caveat.errs},
            {"summary", caveat.summary},
            {"size", or_null(caveat.size)},
            {"matters", caveat.matters}};
  json.update(line_json(caveat.where));
  return json;
}

Json json_of(const std::optional<Stop>& stop) {
  if (!stop) return nullptr;
  Json json{{"reason", stop->reason}, {"detail", stop->detail}};
  json.update(line_json(stop->where));
  return json;
}

Json json_of(const Evidence& evidence) {
  Json json{{"label", evidence.label}, {"text", evidence.text}};
  json.update(line_json(evidence.where));
  return json;
}

Json json_of(const StageReport& stage) {
  return {{"name", stage.name},
          {"device", stage.device},
          {"automatic", stage.automatic},
          {"calls", stage.calls},
          {"peak", stage.peak},
          {"peak_reserved", or_null(stage.peak_reserved)},
          {"begin", stage.begin},
          {"end", stage.end},
          {"retained", stage.retained},
          {"retained_total", stage.retained_total},
          {"retained_most", stage.retained_most}};
}

Json json_of(const CellReport& cell) {
  return {{"name", cell.name}, {"device", cell.device}, {"begin", cell.begin},
          {"end", cell.end},   {"peak", cell.peak},     {"exception", or_null(cell.exception)}};
}

Json json_of(const std::optional<Breakdown>& parts) {
  if (!parts) return nullptr;
  return {{"total", parts->total},
          {"tensors", parts->tensors},
          {"cache", parts->cache},
          {"outside", parts->outside},
          {"context", or_null(parts->context)},
          {"other_processes", or_null(parts->other_processes)},
          {"free", parts->free},
          {"step", parts->step},
          {"unified", parts->unified},
          {"unknown", parts->unknown}};
}

Json json_of(const HostReport& host) {
  return {{"hostname", host.hostname},
          {"pss", or_null(host.pss)},
          {"shm", or_null(host.shm)},
          {"cgroup", or_null(host.cgroup)},
          {"peak_pss", or_null(host.peak_pss)},
          {"peak_shm", or_null(host.peak_shm)},
          {"shm_capacity", or_null(host.shm_capacity)},
          {"peak_cgroup", or_null(host.peak_cgroup)},
          {"cgroup_limit", or_null(host.cgroup_limit)},
          {"peak_memory", or_null(host.peak_memory)},
          {"memory_capacity", or_null(host.memory_capacity)},
          {"oom_kills", or_null(host.oom_kills)},
          {"unknown", host.unknown}};
}

Json json_of(const DeviceReport& device);
Json json_of(const ProcessReport& process);
Json json_of(const Finding& finding);

template <class Item>
Json json_of(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

Json json_of(const PeakReport& peak) {
  Json json = json_of(peak.place);
  json.update({{"categories", json_of(peak.categories)},
               {"workspaces", peak.workspaces},
               {"buffers", peak.buffers},
               {"data", peak.data},
               {"from_this_pass", or_null(peak.from_this_pass)},
               {"from_earlier", or_null(peak.from_earlier)},
               {"never_read", or_null(peak.never_read)},
               {"modules", json_of(peak.modules)},
               {"lines", json_of(peak.lines)},
               {"tensors", json_of(peak.tensors)},
               {"unknown", peak.unknown}});
  return json;
}

Json json_of(const Finding& finding) {
  constexpr std::array replays{"not_run", "cured", "no_cure", "unfaithful"};
  Json json{{"kind", kind_names.at(index_of(finding.kind))},
            {"cause", finding.cause ? Json(cause_names.at(index_of(*finding.cause))) : Json()},
            {"severity", severity_names.at(index_of(finding.severity))},
            {"summary", finding.summary},
            {"advice", finding.advice},
            {"hostname", finding.hostname},
            {"pid", or_null(finding.pid)},
            {"rank", or_null(finding.rank)},
            {"device", finding.device}};
  json.update(line_json(finding.where));
  json.update({{"holder", or_null(finding.holder)},
               {"bytes_at_stake", or_null(finding.bytes_at_stake)},
               {"bytes_per_step", or_null(finding.bytes_per_step)},
               {"per_iteration", finding.per_iteration},
               {"fail_step", or_null(finding.fail_step)},
               {"predicted_fail_step", or_null(finding.predicted_fail_step)},
               {"seconds_left", or_null(finding.seconds_left)},
               {"replay", replays.at(index_of(finding.replay))},
               {"cured_by", or_null(finding.cured_by)},
               {"evidence", json_of(finding.evidence)}});
  return json;
}

Json json_of(const std::optional<FirstFailure>& failure) {
  if (!failure) return nullptr;
  Json json{{"hostname", failure->hostname}, {"pid", failure->pid},   {"rank", failure->rank},
            {"attempt", failure->attempt},   {"step", failure->step}, {"cause", failure->cause}};
  json.update(line_json(failure->where));
  return json;
}

Json json_of(const DeviceReport& device) {
  return {{"device", device.device},
          {"name", or_null(device.name)},
          {"source", device.source},
          {"capacity", or_null(device.capacity)},
          {"room", or_null(device.room)},
          {"events", device.events},
          {"allocated", device.allocated},
          {"reserved", or_null(device.reserved)},
          {"device_free", or_null(device.device_free)},
          {"peak_allocated", device.peak_allocated},
          {"peak_reserved", or_null(device.peak_reserved)},
          {"ooms", device.ooms},
          {"retries", device.retries},
          {"cache_releases", device.cache_releases},
          {"segments_allocated", device.segments_allocated},
          {"after_steps", json_of(device.after_steps)},
          {"trend", json_of(device.trend)},
          {"last_oom", json_of(device.last_oom)},
          {"allocator_settings", or_null(device.allocator_settings)},
          {"memory_fraction", or_null(device.memory_fraction)},
          {"at_peak", json_of(device.at_peak)},
          {"at_failure", device.at_failure ? json_of(*device.at_failure) : Json()},
          {"breakdown", json_of(device.breakdown)},
          {"unknown", device.unknown},
          {"estimates", device.estimates}};
}

Json json_of(const ProcessReport& process) {
  return {{"pid", process.pid},
          {"parent_pid", process.parent_pid},
          {"hostname", process.hostname},
          {"program", process.program},
          {"rank", or_null(process.rank)},
          {"role", process.role == Role::main ? "main" : "worker"},
          {"attempt", process.attempt},
          {"attempts", process.attempts},
          {"workers", process.workers},
          {"is_snapshot", process.is_snapshot},
          {"outcome", outcome_json(process.outcome)},
          {"exit_code", or_null(process.exit_code)},
          {"exception", or_null(process.exception)},
          {"started", process.started},
          {"seconds", process.seconds},
          {"steps", process.steps},
          {"seconds_per_step", or_null(process.seconds_per_step)},
          {"rss", or_null(process.rss)},
          {"peak_rss", or_null(process.peak_rss)},
          {"skipped_host", process.skipped_host},
          {"peak_unshared", or_null(process.peak_unshared)},
          {"malloc_free", or_null(process.malloc_free)},
          {"pinned", json_of(process.pinned)},
          {"lost_events", process.lost_events},
          {"dropped_events", process.dropped_events},
          {"devices", json_of(process.devices)},
          {"stages", json_of(process.stages)},
          {"open_stages", process.open_stages},
          {"cells", json_of(process.cells)},
          {"cell_sources", process.cell_sources},
          {"unknown", process.unknown}};
}

Json json_of(const Fit& fit, const std::vector<Caveat>& caveats) {
  return {{"fits", or_null(fit.fits)},
          {"complete", fit.complete},
          {"summary", fit.summary},
          {"steps", fit.steps},
          {"headroom", or_null(fit.headroom)},
          {"needs", or_null(fit.needs)},
          {"needs_range", or_null(fit.needs_range)},
          {"certain", or_null(fit.certain)},
          {"host_needs", or_null(fit.host_needs)},
          {"full_size", fit.full_size ? json_of(*fit.full_size) : Json()},
          {"largest", or_null(fit.largest)},
          {"gpus", fit.gpus},
          {"tight_gpus", fit.tight_gpus},
          {"caveats", json_of(caveats)}};
}

}  // namespace

Json outcome_json(Outcome outcome) {
  constexpr std::array names{"finished", "device_oom", "killed", "failed", "running", "unknown"};
  return names.at(index_of(outcome));
}

Json line_json(const std::optional<SourceLine>& where) {
  if (!where) return {{"file", nullptr}, {"line", nullptr}, {"function", nullptr}};
  return {{"file", where->file},
          {"line", where->line},
          {"function", where->function.empty() ? Json(nullptr) : Json(where->function)}};
}

Json finding_json(const Finding& finding) { return json_of(finding); }

std::string rows_json(const std::vector<TensorRow>& rows) { return text_of(json_of(rows)); }

std::string lines_json(const std::vector<LineBytes>& lines) { return text_of(json_of(lines)); }

std::string to_json(const Report& report) {
  Json json{{"schema", schema_version},
            {"virtual", report.is_virtual},
            {"complete", report.complete},
            {"outcome", outcome_json(report.outcome)},
            {"exit_code", or_null(report.exit_code)},
            {"signal", or_null(report.signal)},
            {"focus", or_null(report.focus)},
            {"processes", json_of(report.processes)},
            {"unlisted_processes", report.unlisted_processes},
            {"first_failure", json_of(report.first_failure)},
            {"hosts", json_of(report.hosts)},
            {"findings", json_of(report.findings)},
            {"stop", json_of(report.stop)},
            {"caveats", json_of(report.caveats)},
            {"notices", report.notices}};
  if (report.fit) json["fit"] = json_of(*report.fit, report.caveats);
  return text_of(json);
}

}  // namespace memgauge::formats
