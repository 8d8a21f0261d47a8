#include "analysis/tensor_rows.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/peak.hpp"
#include "analysis/wording.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

constexpr std::size_t most_tensor_rows = 100;

std::optional<std::string> unless_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional<std::string>(text);
}

std::optional<std::string> category_name(const LiveGroup& group, Phase during) {
  if (group.site.use == Use::buffer) return "buffers";
  if (group.site.use == Use::workspace) return "workspaces";
  if (is_data(group.site)) return "data";
  const Category category = category_of(group.site, during);
  return category == Category::other ? std::nullopt
                                     : unless_empty(category_keys.at(index_of(category)));
}

}  // namespace

std::string without_layer_numbers(std::string_view name) {
  std::string pattern;
  for (std::size_t at = 0; at < name.size();) {
    const std::size_t end = std::min(name.find_first_not_of("0123456789", at), name.size());
    const bool is_index = end > at && at > 0 && (name[at - 1] == '.' || name[at - 1] == '[');
    pattern += is_index ? '*' : name[at];
    at = is_index ? end : at + 1;
  }
  return pattern;
}

std::vector<TensorRow> tensor_rows(ProcessView& view, std::span<const LiveGroup> groups,
                                   Phase during, RowDetail detail) {
  using Text = std::optional<std::string>;
  using Key = std::tuple<std::optional<TensorType>, std::uint64_t, Text, Text, std::string,
                         std::string, std::optional<SourceLine>, std::optional<bool>>;
  std::map<Key, TensorRow> alike;
  for (const LiveGroup& group : groups) {
    TensorRow row{.category = category_name(group, during),
                  .module = view.module_of(group.site_id),
                  .holder = unless_empty(view.catalog()[group.seen.holder]),
                  .read_again = group.read_again};
    // Many names lead to a weight, and which of them a search met first is chance.
    if (detail == RowDetail::report && group.is_models() &&
        group.seen.retention == event::Retention::in_use)
      row.holder.reset();
    if (group.site.use != Use::workspace) {
      row.made_by = unless_empty(group.made_by);
      row.where = view.user_code().line_in_round(view.cause_of(group.site_id), group.round);
    }
    const std::string module = without_layer_numbers(row.module.value_or(""));
    const bool is_output = group.seen.retention == event::Retention::cell_output;
    const std::string holder =
        is_output ? row.holder.value_or("") : without_layer_numbers(row.holder.value_or(""));
    TensorRow& sum = alike
                         .try_emplace({group.type, group.requested, row.category, row.made_by,
                                       module, holder, row.where, row.read_again},
                                      row)
                         .first->second;
    if (sum.module != row.module) sum.module = module;
    if (sum.holder != row.holder) sum.holder = holder;
    if (group.type) std::tie(sum.dtype, sum.shape) = std::tie(group.type->dtype, group.type->shape);
    if (group.count > 0) sum.count = sum.count.value_or(0) + group.count;
    sum.bytes += group.bytes;
  }
  std::vector<TensorRow> rows;
  rows.reserve(alike.size());
  for (auto& [key, row] : alike) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater{}, &TensorRow::bytes);
  if (detail == RowDetail::all || rows.size() <= most_tensor_rows + 1) return rows;
  TensorRow rest;
  for (std::size_t i = most_tensor_rows; i < rows.size(); ++i) rest.bytes += rows[i].bytes;
  rows.resize(most_tensor_rows);
  rows.push_back(rest);
  return rows;
}

std::string describe_tensors(const TensorRow& row) {
  const std::uint64_t count = row.count.value_or(0);
  std::string text = count == 0 ? "tensors" : counted(count, "tensor");
  if (row.shape)
    text = (count > 1 ? grouped(count) + " x " : "") + row.dtype.value_or("") +
           format_shape(*row.shape);
  return format_size(row.bytes) + ": " + text + (row.made_by ? " from " + *row.made_by : "") +
         (row.module ? " in " + *row.module : "");
}

}  // namespace memgauge::analysis
