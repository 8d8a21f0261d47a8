#pragma once

#include <set>
#include <string>

#include "model/timeline.hpp"
#include "system/output_file.hpp"

namespace memgauge::formats {

/// Writes timelines as a trace in Perfetto's protobuf format: counters for memory, slices for steps
/// and stages, and instants for failures. Times are Unix times.
class PerfettoWriter {
 public:
  explicit PerfettoWriter(system::OutputFile& out) : out_(&out) {}

  void add_process(const ProcessReport& process, const Timeline& timeline);
  void add_host(const HostReport& host, const Timeline& timeline);

 private:
  class Message;
  enum class TrackKind : std::uint8_t { slices, bytes };

  std::uint64_t add_track(const std::string& name, TrackKind kind, std::uint64_t parent);
  void add_event(Time time, std::uint64_t track, const Message& event);
  void add_slice(Time begin, Time end, std::uint64_t track, const std::string& name);
  template <class Field>
  void add_counter(const std::string& name, std::uint64_t parent, const Series& series,
                   Field field);
  void add_stages(const Timeline& timeline, std::uint64_t parent);
  void add_packet(Message packet);

  system::OutputFile* out_;
  std::uint64_t tracks_ = 0;
  Time started_ = 0;
  std::set<std::uint64_t> pids_;
};

}  // namespace memgauge::formats
