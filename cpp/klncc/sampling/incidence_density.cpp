#include "klncc/sampling/incidence_density.hpp"

#include <algorithm>

#include "klncc/sampling/random.hpp"
#include "klncc/sampling/sweep.hpp"

namespace klncc::sampling {
namespace {

// A set for each of `count` events, chosen at random.
Sets choose_cases(const FollowUp& follow_up, Row count, SubsetSampler& subsets) {
  std::vector<Row> events;
  for (Row row = 0; row < follow_up.event.size(); ++row) {
    if (follow_up.event[row]) events.push_back(row);
  }
  require(count <= events.size(), "more cases were asked for than there are events");
  Sets sets;
  for (const Row index : subsets.draw(count, events.size())) {
    sets.cases.push_back(events[index]);
    sets.start.push_back(sets.cases.size());
  }
  return sets;
}

class Sampler : public Visitor {
 public:
  Sampler(const Sets& sets, Row controls, SubsetSampler& subsets)
      : sets_(sets), controls_(controls), subsets_(subsets) {}

  void visit(const RiskSet& risk_set, Row set, Row eligible) override {
    std::vector<Row> controls = subsets_.draw(std::min(controls_, eligible), eligible);
    risk_set.to_matched_rows(controls);
    std::sort(controls.begin(), controls.end());
    sample.rows.push_back(*sets_.begin(set));
    sample.rows.insert(sample.rows.end(), controls.begin(), controls.end());
    sample.sizes.push_back(controls.size() + 1);
    sample.at_risk.push_back(eligible + 1);
  }

  Sample sample;

 private:
  const Sets& sets_;
  const Row controls_;
  SubsetSampler& subsets_;
};

}  // namespace

Sample sample_incidence_density(const FollowUp& follow_up, const Options& options,
                                Runtime& runtime) {
  validate(follow_up);
  SubsetSampler subsets(options.seed);
  const Sets sets = choose_cases(follow_up, options.cases, subsets);
  Sampler sampler(sets, options.controls, subsets);
  sweep(follow_up, sets, sampler, runtime);
  return std::move(sampler.sample);
}

}  // namespace klncc::sampling
