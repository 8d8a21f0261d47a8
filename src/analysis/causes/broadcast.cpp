#include <algorithm>

#include "analysis/causes/causes.hpp"
#include "model/fraction.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

/// Times each input.
constexpr std::uint64_t least_expansion = 16;
/// Of all that is live. Smaller blocks are not compared with the tensors at hand.
constexpr Fraction least_result_share{1, 20};

struct Broadcast {
  SiteId site{};
  Shape left;
  Shape right;
  Shape result;
};

/// By PyTorch's rules.
std::optional<Shape> broadcast_shape(const TensorType& left, const TensorType& right) {
  Shape shape(std::max(left.shape.size(), right.shape.size()));
  for (std::size_t place = 0; place < shape.size(); ++place) {
    const std::uint64_t first = left.from_end(place);
    const std::uint64_t second = right.from_end(place);
    if (first != second && first != 1 && second != 1) return std::nullopt;
    shape[shape.size() - 1 - place] = std::max(first, second);
  }
  return shape;
}

/// As in `a[:, None] - b[None]`, whose views are gone by the time that anybody looks.
std::optional<Shape> pairwise_shape(const TensorType& left, const TensorType& right) {
  if (left.shape.size() < 2 || left.shape.size() != right.shape.size() ||
      left.from_end(0) != right.from_end(0) ||
      !std::equal(left.shape.begin(), left.shape.end() - 2, right.shape.begin()))
    return std::nullopt;
  Shape shape = left.shape;
  shape.insert(shape.end() - 1, right.from_end(1));
  return shape;
}

/// A layer of PyTorch's, or a library's, has large results for other reasons.
bool may_broadcast(ProcessView& view, SiteId site) {
  const StackId stack = view.cause_of(site);
  const Frame& frame = view.catalog()[stack];
  return stack != StackId::none && (!view.user_code().is_runtime(frame.file) ||
                                    view.catalog()[frame.function].ends_with("_loss") ||
                                    view.runs(stack, "torch/_tensor.py", "wrapped"));
}

std::optional<Broadcast> find_among_operands(ProcessView& view,
                                             const std::vector<TensorType>& operands,
                                             const LiveGroup& group) {
  if (!may_broadcast(view, group.site_id)) return std::nullopt;
  for (const auto combine : {broadcast_shape, pairwise_shape}) {
    for (const TensorType& left : operands) {
      for (const TensorType& right : operands) {
        const std::optional<Shape> result = combine(left, right);
        if (!result ||
            elements_in(*result) < least_expansion * std::max(left.elements(), right.elements()))
          continue;
        if (group.type ? group.type->shape == *result
                       : holds_floats(group.requested, elements_in(*result)))
          return Broadcast{group.site_id, left.shape, right.shape, *result};
      }
    }
  }
  return std::nullopt;
}

std::optional<Broadcast> find_broadcast(ProcessView& view, const LiveMemory& live) {
  std::vector<LiveGroup> large;
  if (live.request > 0) large.push_back(request_of(live));
  for (const LiveGroup& group : live.groups) {
    if (!group.is_models() &&
        (group.requested >= least_result_share.of(live.bytes) || group.seen.left != TextId::none))
      large.push_back(group);
  }
  std::ranges::stable_sort(large, std::greater{}, &LiveGroup::requested);
  const std::vector<TensorType> operands = operand_types(view, live);
  for (const LiveGroup& group : large) {
    const auto left = TensorType::parse(view.catalog()[group.seen.left]);
    const auto right = TensorType::parse(view.catalog()[group.seen.right]);
    if (left && right && group.type)
      return Broadcast{group.site_id, left->shape, right->shape, group.type->shape};
  }
  for (const LiveGroup& group : large) {
    if (auto found = find_among_operands(view, operands, group)) return found;
  }
  return std::nullopt;
}

/// A column of predictions against a row of targets.
bool is_probably_bug(ProcessView& view, const Broadcast& broadcast) {
  const Shape& result = broadcast.result;
  if (result.size() != 2 || result[0] != result[1]) return false;
  const Frame& frame = view.catalog()[view.cause_of(broadcast.site)];
  return broadcast.left.size() != broadcast.right.size() ||
         view.catalog()[frame.function].ends_with("_loss");
}

}  // namespace

Explanation explain_broadcast(ProcessView& view, const LiveMemory& live) {
  Explanation found{Cause::broadcast};
  const std::optional<Broadcast> broadcast = find_broadcast(view, live);
  if (!broadcast) return found;
  const auto is_as_large = [&broadcast](const LiveGroup& group) {
    return group.type ? group.type->shape == broadcast->result
                      : holds_floats(group.requested, elements_in(broadcast->result));
  };
  for (const LiveGroup& group : live.groups) {
    if (!group.is_models() && is_as_large(group)) found.add(group);
  }
  if (live.request > 0 && is_as_large(request_of(live))) found.add(request_of(live));
  found.where = view.user_code().line_of(view.cause_of(broadcast->site));
  found.summary =
      "broadcasting to " + format_shape(broadcast->result) + " needs " + format_size(found.bytes);
  found.why = "its inputs are only " + format_shape(broadcast->left) + " and " +
              format_shape(broadcast->right);
  if (is_probably_bug(view, *broadcast)) {
    *found.why += ", so every prediction meets every target: this is probably a bug";
    found.advice = "give both the same shape, as with prediction.squeeze(-1)";
  } else {
    found.advice =
        "for distances or dot products, use torch.cdist or a matrix product; otherwise work on a "
        "few rows at a time";
  }
  return found;
}

}  // namespace memgauge::analysis
