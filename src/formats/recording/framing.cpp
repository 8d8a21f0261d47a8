#include "formats/recording/framing.hpp"

#include <algorithm>

#include "memgauge/error.hpp"
#include "model/bytes.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::formats {
namespace {

constexpr std::string_view file_magic = "\x89MGR\r\n\x1a\n";
constexpr std::string_view frame_magic = "\xf7mg";
constexpr std::size_t checked_header_size = 12;

bool is_frame_header(std::string_view header) {
  return header.starts_with(frame_magic) &&
         u32_at(header, checked_header_size) == crc32(header.substr(0, checked_header_size));
}

std::string describe_foreign(std::string_view start) {
  if (start.starts_with("PK\x03\x04")) return ": it is a zip file, such as a PyTorch checkpoint";
  return "";
}

}  // namespace

std::string file_header(std::uint32_t version) {
  std::string header(file_magic);
  put_u32(header, version);
  return header;
}

void append_frame(std::string& out, const Payload& payload) {
  const std::size_t start = out.size();
  out += frame_magic;
  out += static_cast<char>(payload.kind);
  put_u32(out, static_cast<std::uint32_t>(payload.bytes.size()));
  put_u32(out, crc32(payload.bytes));
  put_u32(out, crc32(std::string_view(out).substr(start)));
  out += payload.bytes;
}

std::optional<std::size_t> find_last_checkpoint(std::string_view bytes) {
  const std::string start = std::string(frame_magic) + static_cast<char>(FrameKind::checkpoint);
  // Checksums over more than this are a sign of frames that were planted inside each other.
  std::size_t to_check = 2 * bytes.size();
  for (std::size_t at = bytes.size(); at > 0 && (at = bytes.rfind(start, at - 1)) != bytes.npos;) {
    const std::string_view frame = bytes.substr(at);
    if (frame.size() < frame_header_size || !is_frame_header(frame)) continue;
    const std::string_view payload = frame.substr(frame_header_size, u32_at(frame, 4));
    if (payload.size() != u32_at(frame, 4) || payload.size() > to_check) continue;
    to_check -= payload.size();
    if (crc32(payload) == u32_at(frame, 8)) return at;
  }
  return std::nullopt;
}

FrameReader::FrameReader(std::istream& in, const std::string& name) : in_(&in) {
  std::string header;
  const bool whole = read(header, file_header().size());
  if (header.empty()) throw Error(in_quotes(name) + " is empty");
  if (!file_magic.starts_with(std::string_view(header).substr(0, file_magic.size()))) {
    throw Error(in_quotes(name) + " is not a memgauge recording or a PyTorch snapshot" +
                describe_foreign(header));
  }
  if (!whole) throw Error(in_quotes(name) + " is truncated inside its header and holds no data");
  version_ = u32_at(header, file_magic.size());
  if (version_ == 0 || version_ > format_version) {
    throw Error(in_quotes(name) + " has format version " + std::to_string(version_) +
                " and this memgauge reads versions 1 to " + std::to_string(format_version) +
                "; upgrade memgauge");
  }
}

/// Appends in steps, so that a false length costs no more memory than the file has bytes.
bool FrameReader::read(std::string& out, std::size_t count) {
  while (count > 0) {
    const std::size_t step = std::min<std::size_t>(count, mib);
    const std::size_t start = out.size();
    out.resize(start + step);
    in_->read(out.data() + start, static_cast<std::streamsize>(step));
    const auto got = static_cast<std::size_t>(in_->gcount());
    out.resize(start + got);
    if (got < step) return false;
    count -= step;
  }
  return true;
}

bool FrameReader::find_header(std::string& header) {
  header.clear();
  if (!read(header, frame_header_size)) {
    truncated_ = truncated_ || !header.empty();
    return false;
  }
  if (is_frame_header(header)) return true;
  ++damaged_;
  while (!is_frame_header(header)) {
    header.erase(0, header.find(frame_magic.front(), 1));
    if (!read(header, frame_header_size - header.size())) return false;
  }
  return true;
}

bool FrameReader::next(Payload& payload) {
  std::string header;
  while (find_header(header)) {
    payload.kind = static_cast<FrameKind>(header[frame_magic.size()]);
    payload.bytes.clear();
    if (!read(payload.bytes, u32_at(header, 4))) {
      truncated_ = true;
      return false;
    }
    if (crc32(payload.bytes) == u32_at(header, 8)) return true;
    ++damaged_;
  }
  return false;
}

}  // namespace memgauge::formats
