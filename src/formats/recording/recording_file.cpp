#include "formats/recording/recording_file.hpp"

#include <algorithm>
#include <limits>

#include "memgauge/error.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::formats {
namespace {

/// Of the cap. The file and its smaller copy exist side by side for a moment.
constexpr Fraction full_share{3, 4};
/// A quarter, less room for the header and the marks.
constexpr Fraction kept_share{63, 256};
/// Of what is kept.
constexpr Fraction first_steps_share{1, 8};
constexpr std::uint64_t least_growth_between_copies = 3;
constexpr std::uint64_t copy_bytes = 256 * kib;

void append_to(system::LockedFile& file, std::string_view bytes) {
  if (const int error = file.append(bytes); error != 0) {
    throw Error("cannot write " + in_quotes(file.path().string()) + ": " + describe_errno(error));
  }
}

std::string drop_mark() {
  std::string frame;
  append_frame(frame, {FrameKind::dropped, ""});
  return frame;
}

}  // namespace

RecordingFile::RecordingFile(std::filesystem::path folder, std::string stem, std::string extension,
                             std::uint64_t max_size)
    : folder_(std::move(folder)),
      stem_(std::move(stem)),
      extension_(std::move(extension)),
      max_size_(max_size),
      full_at_(full_share.of(max_size)) {}

void RecordingFile::append(std::span<const Payload> payloads) {
  if (file_ && file_->is_deleted()) {
    const std::string name = in_quotes(file_->path().string());
    file_.reset();
    chunks_.clear();
    throw Error(name + " was deleted");
  }
  if (!file_) file_ = std::make_unique<system::LockedFile>(folder_, stem_, extension_);
  while (!payloads.empty()) {
    std::size_t count = 0;
    for (std::uint64_t size = file_->size(); count < payloads.size(); ++count) {
      size += frame_header_size + payloads[count].bytes.size();
      if (size > full_at_) break;
    }
    if (count == 0 && !chunks_.empty()) rewrite(choose_chunks(), "");
    count = std::max<std::size_t>(count, 1);
    write(payloads.first(count));
    payloads = payloads.subspan(count);
  }
}

void RecordingFile::write(std::span<const Payload> payloads) {
  std::string bytes = file_->size() == 0 ? file_header() : "";
  std::uint64_t offset = file_->size() + bytes.size();
  for (const Payload& payload : payloads) append_frame(bytes, payload);
  append_to(*file_, bytes);
  for (const Payload& payload : payloads) {
    if (payload.kind == FrameKind::checkpoint || chunks_.empty()) {
      chunks_.push_back({chunks_.empty() ? 0 : chunks_.back().number + 1, offset});
    }
    offset += frame_header_size + payload.bytes.size();
    chunks_.back().size = offset - chunks_.back().offset;
    chunks_.back().keep_reasons |= payload.keep_reasons;
  }
}

/// In order of need: the chunk being written, the peaks and the last failure, the first steps, the
/// rest of the peaks' steps, and the latest stretch.
std::vector<bool> RecordingFile::choose_chunks() const {
  const std::size_t count = chunks_.size();
  std::vector<bool> kept(count);
  const std::uint64_t budget = kept_share.of(max_size_);
  std::uint64_t used = 0;
  const auto keep = [&](std::size_t at, std::uint64_t limit) {
    if (at >= count || kept[at] || used + chunks_[at].size > limit) return at < count && kept[at];
    used += chunks_[at].size;
    kept[at] = true;
    return true;
  };
  keep(count - 1, UINT64_MAX);
  std::vector<std::size_t> keep_reasons;
  for (int bit = std::numeric_limits<KeepReasons>::digits; bit-- > 0;) {
    for (std::size_t at = count; at-- > 0;) {
      if ((chunks_[at].keep_reasons >> static_cast<unsigned>(bit) & 1U) == 0) continue;
      keep(keep_reasons.emplace_back(at), budget);
      break;
    }
  }
  keep(0, budget);
  const std::uint64_t for_first = std::min(used + first_steps_share.of(budget), budget);
  for (std::size_t at = 1; at < count && chunks_[at].number == at && keep(at, for_first);) ++at;
  for (const std::size_t at : keep_reasons) {
    for (const std::size_t beside : {at - 1, at + 1}) keep(beside, budget / 2);
  }
  for (std::size_t at = count - 1; at > 0 && keep(at - 1, budget);) --at;
  return kept;
}

void RecordingFile::rewrite(const std::vector<bool>& kept, std::string_view ending) {
  std::vector<Chunk> copied;
  try {
    draft_ =
        std::make_unique<system::LockedFile>(folder_, file_->path().filename().string(), ".part");
    append_to(*draft_, file_header());
    for (std::size_t at = 0; at < kept.size(); ++at) {
      if (!kept[at]) continue;
      const Chunk& chunk = chunks_[at];
      const std::uint64_t expected = copied.empty() ? 0 : copied.back().number + 1;
      if (chunk.number != expected) append_to(*draft_, drop_mark());
      copied.emplace_back(chunk).offset = draft_->size();
      for (std::uint64_t done = 0; done < chunk.size; done += copy_bytes) {
        append_to(*draft_,
                  file_->read(chunk.offset + done, std::min(chunk.size - done, copy_bytes)));
      }
    }
    append_to(*draft_, ending);
    draft_->take_place_of(*file_);
  } catch (const Error&) {
    if (draft_) draft_->remove();
    draft_.reset();
    throw;
  }
  file_ = std::move(draft_);
  chunks_ = std::move(copied);
  // Where one chunk is larger than a quarter, the cap gives way rather than copying it for ever.
  full_at_ = std::max(full_share.of(max_size_), least_growth_between_copies * file_->size());
}

void RecordingFile::replace(std::span<const Payload> chunk) {
  if (!file_) return append(chunk);
  std::string bytes = drop_mark();
  for (const Payload& payload : chunk) append_frame(bytes, payload);
  rewrite({}, bytes);
}

std::filesystem::path RecordingFile::path() const {
  return file_ ? file_->path() : folder_ / (stem_ + extension_);
}

void RecordingFile::close() {
  if (file_) file_->close();
  if (draft_) draft_->close();
}

}  // namespace memgauge::formats
