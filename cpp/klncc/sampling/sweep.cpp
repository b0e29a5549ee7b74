#include "klncc/sampling/sweep.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <stdexcept>

namespace klncc::sampling {
namespace {

bool all_finite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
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

void validate(const Sets& sets, const FollowUp& follow_up) {
  const std::vector<Row>& start = sets.start;
  require(!start.empty() && start.front() == 0 && start.back() == sets.cases.size() &&
              std::adjacent_find(start.begin(), start.end(), std::greater_equal<>()) == start.end(),
          "every set needs a case");
  for (Row set = 0; set < sets.count(); ++set) {
    const Row* first = sets.begin(set);
    for (const Row* row = first; row != sets.end(set); ++row) {
      require(*row < follow_up.time.size(), "no such row");
      require(row == first || (*row > row[-1] && follow_up.time[*row] == follow_up.time[*first] &&
                               follow_up.stratum[*row] == follow_up.stratum[*first]),
              "a set's cases must ascend, and share a time and a stratum");
    }
  }
}

class Sweep {
 public:
  Sweep(const FollowUp& follow_up, const Sets& sets, Visitor& visitor, Runtime& runtime)
      : follow_up_(follow_up),
        sets_(sets),
        visitor_(visitor),
        runtime_(runtime),
        positions_(follow_up.time.size()) {}

  void run() {
    const Row count = 1 + *std::max_element(follow_up_.stratum.begin(), follow_up_.stratum.end());
    std::vector<Row> of_set(sets_.count());
    for (Row set = 0; set < sets_.count(); ++set)
      of_set[set] = follow_up_.stratum[*sets_.begin(set)];
    const Groups rows(follow_up_.stratum, count), sets(of_set, count);
    for (Row s = 0; s < count; ++s) {
      if (sets.begin(s) == sets.end(s)) continue;
      RiskSet risk_set({rows.begin(s), rows.end(s)}, follow_up_.calipers, runtime_);
      run_stratum(risk_set, {sets.begin(s), sets.end(s)});
    }
  }

 private:
  void run_stratum(RiskSet& risk_set, std::vector<Row> sets) {
    const std::vector<Row>& rows = risk_set.rows();
    for (Row position = 0; position < rows.size(); ++position)
      positions_[rows[position]] = position;
    const auto time_of = [&](Row set) { return follow_up_.time[*sets_.begin(set)]; };
    std::stable_sort(sets.begin(), sets.end(),
                     [&](Row a, Row b) { return time_of(a) < time_of(b); });
    std::vector<double> times(sets.size());
    std::transform(sets.begin(), sets.end(), times.begin(), time_of);

    visitor_.start_stratum(risk_set);
    std::optional<Groups> joining;
    if (follow_up_.entry.empty()) {
      risk_set.fill();
      for (Row position = 0; position < rows.size(); ++position)
        visitor_.move(risk_set, position, 1);
    } else {
      joining = by_first_case_after(follow_up_.entry, rows, times);
    }
    const Groups leaving = by_first_case_after(follow_up_.time, rows, times);
    for (std::size_t k = 0; k <= sets.size(); ++k) {
      runtime_.poll();
      const bool over = k == sets.size();
      const auto move_all = [&](const Groups& groups, int sign) {
        for (const Row* position = groups.begin(k); position != groups.end(k); ++position) {
          if (!over) risk_set.toggle(*position);
          visitor_.move(risk_set, *position, sign);
        }
      };
      if (joining) move_all(*joining, 1);
      move_all(leaving, -1);
      if (!over) visit(risk_set, sets[k]);
    }
  }

  // Groups positions by the first case that is later than their moment. The binary searches advance
  // together and without branches, so that none waits for another's loads.
  Groups by_first_case_after(const std::vector<double>& moment_by_row, const std::vector<Row>& rows,
                             const std::vector<double>& times) const {
    constexpr std::size_t kTogether = 8;
    std::vector<Row> first(rows.size());
    for (std::size_t begin = 0; begin < rows.size(); begin += kTogether) {
      const std::size_t count = std::min(kTogether, rows.size() - begin);
      double moments[kTogether] = {};
      std::size_t found[kTogether] = {};
      for (std::size_t i = 0; i < count; ++i) moments[i] = moment_by_row[rows[begin + i]];
      for (std::size_t choices = times.size() + 1; choices > 1; choices -= choices / 2) {
        const std::size_t step = choices / 2;
        for (std::size_t i = 0; i < kTogether; ++i)
          found[i] += times[found[i] + step - 1] <= moments[i] ? step : 0;
      }
      std::copy_n(found, count, first.begin() + begin);
      if (begin % (1 << 16) == 0) runtime_.poll();
    }
    return Groups(first, times.size() + 1);
  }

  void visit(RiskSet& risk_set, Row set) {
    const auto move_cases = [&](int sign) {
      for (const Row* row = sets_.begin(set); row != sets_.end(set); ++row) {
        risk_set.toggle(positions_[*row]);
        visitor_.move(risk_set, positions_[*row], sign);
      }
    };
    move_cases(-1);  // A case is not its own control.
    visitor_.visit(risk_set, set, risk_set.match(positions_[*sets_.begin(set)]));
    move_cases(1);
  }

  const FollowUp& follow_up_;
  const Sets& sets_;
  Visitor& visitor_;
  Runtime& runtime_;
  std::vector<Row> positions_;  // By row: its place in its stratum's risk set.
};

}  // namespace

void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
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

void sweep(const FollowUp& follow_up, const Sets& sets, Visitor& visitor, Runtime& runtime) {
  validate(follow_up);
  validate(sets, follow_up);
  Sweep(follow_up, sets, visitor, runtime).run();
}

}  // namespace klncc::sampling
