#include "klncc/sampling/incidence_density.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "klncc/sampling/random.hpp"
#include "klncc/sampling/risk_set.hpp"

namespace klncc::sampling {
namespace {

void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

bool all_finite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
}

void validate(const FollowUp& follow_up) {
  const std::size_t rows = follow_up.time.size();
  require(rows > 0 && rows < std::numeric_limits<Row>::max(), "need 1 to 2^32 - 2 rows");
  require(follow_up.event.size() == rows && follow_up.stratum.size() == rows, "lengths differ");
  require(follow_up.entry.empty() || follow_up.entry.size() == rows, "lengths differ");
  require(all_finite(follow_up.time), "times must be finite");
  require(std::equal(follow_up.entry.begin(), follow_up.entry.end(), follow_up.time.begin(),
                     std::less<>()),
          "entry must be before time");
  require(*std::max_element(follow_up.stratum.begin(), follow_up.stratum.end()) < rows,
          "stratum codes must be below the number of rows");
  for (const Caliper& caliper : follow_up.calipers) {
    require(caliper.values.size() == rows, "lengths differ");
    require(all_finite(caliper.values), "caliper values must be finite");
    require(caliper.half_width >= 0, "half-widths must be at least 0");
  }
}

// The indices that have each key below `count`, ascending: a counting sort.
class Groups {
 public:
  Groups(const std::vector<Row>& keys, std::size_t count)
      : starts_(count + 1), members_(keys.size()) {
    for (const Row key : keys) ++starts_[key];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Row index = keys.size(); index-- > 0;) members_[--starts_[keys[index]]] = index;
  }

  const Row* begin(std::size_t key) const { return members_.data() + starts_[key]; }
  const Row* end(std::size_t key) const { return begin(key + 1); }

 private:
  std::vector<Row> starts_, members_;
};

class Sampler {
 public:
  Sampler(const FollowUp& follow_up, const Options& options, Runtime& runtime)
      : follow_up_(follow_up), options_(options), runtime_(runtime), subsets_(options.seed) {}

  Sample run() && {
    choose_cases();
    const Row count = 1 + *std::max_element(follow_up_.stratum.begin(), follow_up_.stratum.end());
    const Groups strata(follow_up_.stratum, count);
    for (Row s = 0; s < count; ++s) {
      if (std::any_of(strata.begin(s), strata.end(s), [&](Row row) { return chosen_[row]; })) {
        sweep(RiskSet({strata.begin(s), strata.end(s)}, follow_up_.calipers, runtime_));
      }
    }
    return std::move(sample_);
  }

 private:
  void choose_cases() {
    std::vector<Row> events;
    for (Row row = 0; row < follow_up_.event.size(); ++row) {
      if (follow_up_.event[row]) events.push_back(row);
    }
    require(options_.cases <= events.size(), "more cases were asked for than there are events");
    chosen_.resize(follow_up_.event.size());
    for (const Row index : subsets_.draw(options_.cases, events.size()))
      chosen_[events[index]] = true;
  }

  // Visits a stratum's cases in order of time. Each row joins the risk set once and leaves it once.
  void sweep(RiskSet risk_set) {
    const std::vector<Row>& rows = risk_set.rows();
    std::vector<std::tuple<double, Row, Row>> cases;  // Time, row and position.
    for (Row position = 0; position < rows.size(); ++position) {
      const Row row = rows[position];
      if (chosen_[row]) cases.emplace_back(follow_up_.time[row], row, position);
    }
    std::sort(cases.begin(), cases.end());
    std::vector<double> times;
    for (const auto& each : cases) times.push_back(std::get<0>(each));

    std::optional<Groups> joining;
    if (follow_up_.entry.empty()) {
      risk_set.fill();
    } else {
      joining = by_first_case_after(follow_up_.entry, rows, times);
    }
    const Groups leaving = by_first_case_after(follow_up_.time, rows, times);
    for (std::size_t k = 0; k < cases.size(); ++k) {
      runtime_.poll();
      if (joining) toggle(risk_set, *joining, k);
      toggle(risk_set, leaving, k);
      draw_set(risk_set, std::get<2>(cases[k]));
    }
  }

  // Groups positions by the first case that is later than their moment. The binary searches advance
  // together and without branches, so that none waits for another's loads.
  Groups by_first_case_after(const std::vector<double>& moment_by_row, const std::vector<Row>& rows,
                             const std::vector<double>& times) const {
    std::vector<double> moments(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) moments[i] = moment_by_row[rows[i]];
    std::vector<Row> first(rows.size());
    for (Row choices = times.size() + 1; choices > 1; choices -= choices / 2) {
      runtime_.poll();
      const Row step = choices / 2;
      for (std::size_t i = 0; i < rows.size(); ++i) {
        first[i] += step * (times[first[i] + step - 1] <= moments[i]);
      }
    }
    return Groups(first, times.size() + 1);
  }

  static void toggle(RiskSet& risk_set, const Groups& groups, std::size_t key) {
    std::for_each(groups.begin(key), groups.end(key), [&](Row at) { risk_set.toggle(at); });
  }

  void draw_set(RiskSet& risk_set, Row case_position) {
    risk_set.toggle(case_position);  // A case is not its own control.
    const Row eligible = risk_set.match(case_position);
    const Row controls = std::min(options_.controls, eligible);
    sample_.rows.push_back(risk_set.rows()[case_position]);
    for (const Row rank : subsets_.draw(controls, eligible)) {
      sample_.rows.push_back(risk_set.matched(rank));
    }
    std::sort(sample_.rows.end() - controls, sample_.rows.end());
    sample_.sizes.push_back(controls + 1);
    sample_.at_risk.push_back(eligible + 1);
    risk_set.toggle(case_position);
  }

  const FollowUp& follow_up_;
  const Options& options_;
  Runtime& runtime_;
  SubsetSampler subsets_;
  std::vector<bool> chosen_;  // By row: whether it is the case of a set.
  Sample sample_;
};

}  // namespace

Sample sample_incidence_density(const FollowUp& follow_up, const Options& options,
                                Runtime& runtime) {
  validate(follow_up);
  return Sampler(follow_up, options, runtime).run();
}

}  // namespace klncc::sampling
