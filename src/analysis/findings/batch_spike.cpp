#include <algorithm>

#include "analysis/findings/findings.hpp"
#include "analysis/wording.hpp"
#include "model/size.hpp"

namespace memgauge::analysis {
namespace {

void compare_with_earlier_steps(const Inquest& inquest, const Death& death, Finding& finding) {
  const Curve& curve = inquest.device(death.device).curve;
  if (inquest.state().steps == 0 || curve.samples.empty()) return;
  const std::uint64_t highest = std::ranges::max(curve.samples, {}, &Sample::high).high;
  finding.evidence.push_back({"Before", counted(inquest.state().steps, "step") +
                                            " peaked at no more than " + format_size(highest) +
                                            " and left " + format_size(curve.latest) +
                                            "; no leak"});
}

}  // namespace

std::optional<Finding> blame_batch(Inquest& inquest, const Death& death,
                                   const std::vector<Growth>& growths) {
  const bool ran_longer = std::ranges::any_of(growths, [&death](const Growth& growth) {
    return growth.course == Course::by_iteration && growth.falls > 0 &&
           growth.gained > death.room / 5;
  });
  const bool swells = std::ranges::count(growths, Course::swelling, &Growth::course) > 0;
  if (!death.is_swollen() && !ran_longer && !swells) return std::nullopt;
  Finding finding = new_verdict(inquest, death, Kind::batch_spike);
  if (death.is_swollen()) {
    const Scene& scene = death.failure->scene;
    finding.summary = "one batch's tensors were " +
                      times(scene.requests_now, scene.requests_before) +
                      " the size of the largest before";
  } else {
    finding.summary = ran_longer ? "one step's inner loop ran longer than any before"
                                 : "batches grew from step to step until one did not fit";
  }
  finding.advice = "cap the size of a batch: truncate long samples, or batch by total length";
  compare_with_earlier_steps(inquest, death, finding);
  return finding;
}

}  // namespace memgauge::analysis
