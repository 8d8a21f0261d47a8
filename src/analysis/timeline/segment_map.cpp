#include "analysis/timeline/segment_map.hpp"

#include <algorithm>
#include <numeric>

#include "ledger/layout.hpp"

namespace memgauge::analysis {
namespace {

/// At worst: a large piece, a used and a free group of small ones, and a segment's edge.
constexpr std::size_t pieces_per_grain = 4;

/// Gathers neighbours that are too small to be seen, and gives them out as one used piece, named
/// after the largest, and one hole.
class SmallPieces {
 public:
  void add(const Piece& piece) {
    Piece& sum = piece.category ? used_ : free_;
    if (piece.category && piece.bytes >= largest_) {
      largest_ = piece.bytes;
      sum.category = piece.category;
      sum.line = piece.line;
    }
    sum.bytes += piece.bytes;
    sum.count += piece.count;
  }

  [[nodiscard]] std::uint64_t bytes() const { return used_.bytes + free_.bytes; }

  void move_to(std::vector<Piece>& pieces) {
    for (const Piece& piece : {used_, free_}) {
      if (piece.count > 0) pieces.push_back(piece);
    }
    *this = {};
  }

 private:
  Piece used_{0, std::nullopt, 0, 0};
  Piece free_{0, std::nullopt, 0, 0};
  std::uint64_t largest_ = 0;
};

}  // namespace

std::optional<SegmentMap> map_segments(ProcessView& view, DeviceId device,
                                       const LiveCategories& parts, LineTable& lines,
                                       std::size_t most_pieces) {
  std::vector<PlacedSegment> placed = lay_out(view.state(), device);
  if (placed.empty()) return std::nullopt;
  std::ranges::stable_sort(placed, std::greater{}, [](auto& each) { return each.segment.size; });
  SegmentMap map;
  for (const PlacedSegment& each : placed) map.reserved += each.segment.size;
  const std::uint64_t grain =
      map.reserved / std::max<std::size_t>(most_pieces / pieces_per_grain, 1);

  SmallPieces small_pieces;
  for (const PlacedSegment& each : placed) {
    const Site& made_for = view.catalog()[each.segment.site];
    if (map.segments.empty() || map.segments.back().bytes >= grain) {
      if (!map.segments.empty()) small_pieces.move_to(map.segments.back().pieces);
      map.segments.push_back({0, 0, made_for.stream, {}});
    }
    MappedSegment& segment = map.segments.back();
    segment.bytes += each.segment.size;
    ++segment.count;
    each.tile([&](std::uint64_t /*address*/, std::uint64_t size, const Block* block) {
      Piece piece{size, std::nullopt, 1, 0};
      if (block == nullptr) {
        map.free += size;
        map.largest_hole = std::max(map.largest_hole, size);
      } else {
        piece.category = parts.category_of(view.state(), *block);
        piece.line = lines.index_of(view.user_code().line_of(view.cause_of(block->site)));
      }
      if (size >= grain || small_pieces.bytes() >= grain) small_pieces.move_to(segment.pieces);
      size >= grain ? segment.pieces.push_back(piece) : small_pieces.add(piece);
    });
  }
  small_pieces.move_to(map.segments.back().pieces);
  return map;
}

}  // namespace memgauge::analysis
