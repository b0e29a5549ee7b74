// Sorts a study's groups by the likelihood that they need, and builds those likelihoods.

#include "klncc/simd/vectorised.hpp"
#include "klncc/study/study.hpp"

namespace klncc {
namespace {

constexpr Index kSegmentRows = 2048;

enum Kind { kRiskSets, kSingleCase, kSeveralCases, kNoContrast, kKinds };

struct Group {
  Index rows = 0, events = 0, next = 0;  // `next` is where its next row goes
  double weighted_events = 0;
  Kind kind = kNoContrast;
};

struct Run {
  Kind kind;
  Index first_group, last_group, first_row, rows;
};

Kind kind_of(const Group& group, const Outcome& outcome) {
  if (group.events == 0) return kNoContrast;
  if (outcome.time) return kRiskSets;
  if (group.rows == 1) return kNoContrast;
  if (group.events == 1) return kSingleCase;
  // The approximations draw information even from a set of cases alone, as they do in R.
  if (outcome.ties != Ties::kExact) return kRiskSets;
  return group.events < group.rows ? kSeveralCases : kNoContrast;
}

Index group_count(const Outcome& outcome) {
  return vectorised([&] {
    Index last = 0;
    for (Index row = 0; row < outcome.rows; ++row) last = std::max(last, outcome.group[row]);
    return last + 1;
  });
}

class Arrangement {
 public:
  explicit Arrangement(const Outcome& outcome) : outcome_(outcome) {
    std::vector<Group> groups(group_count(outcome));
    // A run of one group is totalled in registers, which spares each row a wait for the last.
    for (Index row = 0; row < outcome.rows;) {
      const Index code = outcome.group[row], first = row;
      Index events = 0;
      double weighted = 0;
      for (; row < outcome.rows && outcome.group[row] == code; ++row) {
        events += outcome.event[row];
        if (outcome.weight) weighted += outcome.event[row] * outcome.weight[row];
      }
      Group& group = groups[code];
      group.rows += row - first, group.events += events;
      group.weighted_events += outcome.weight ? weighted : events;
    }
    std::bitset<kKinds> present;
    for (Group& group : groups) {
      present[group.kind = kind_of(group, outcome)] = true;
      if (group.kind != kNoContrast) weighted_events_ += group.weighted_events;
    }
    order.group_start.reserve(groups.size() + 1);
    order.group_start.assign(1, 0);
    for (int kind = 0; kind < kKinds; ++kind) {
      first_group_[kind] = order.groups();
      if (!present[kind]) continue;
      for (Group& group : groups) {
        if (group.kind != kind || group.rows == 0) continue;
        group.next = order.group_start.back();
        order.group_start.push_back(group.next + group.rows);
      }
    }
    first_group_[kKinds] = order.groups();
    place_rows(groups);
    const auto small = [](const Group& group) {
      return group.rows <= kLargestSmallGroup || group.kind == kNoContrast;
    };
    if (!present[kRiskSets] && !present[kSeveralCases] &&
        std::all_of(groups.begin(), groups.end(), small))
      find_cases();
  }

  Index first_row(int kind) const { return order.group_start[first_group_[kind]]; }
  Index informative_groups() const { return first_group_[kNoContrast]; }

  double weighted_events() const { return weighted_events_; }

  template <class T, class Source>
  std::vector<T> gather(const Source* values, Index first, Index count) const {
    std::vector<T> gathered(count);
    for (Index i = 0; i < count; ++i) gathered[i] = values[order.source[first + i]];
    return gathered;
  }

  // Runs of groups of one kind, short enough that their rows of the matrix stay in cache. A
  // cohort's strata stay together, since its risk sets are reported from one graph.
  std::vector<Run> runs() const {
    std::vector<Run> found;
    for (int kind = 0; kind < kKinds; ++kind) {
      const Index count = first_row(kind + 1) - first_row(kind);
      const Index pieces = outcome_.time && kind == kRiskSets ? 1 : count / kSegmentRows + 1;
      for (Index g = first_group_[kind]; g < first_group_[kind + 1]; ++g) {
        if (g == first_group_[kind] || found.back().rows * pieces >= count)
          found.push_back({static_cast<Kind>(kind), g, g, order.group_start[g], 0});
        found.back().last_group = g + 1;
        found.back().rows = order.group_start[g + 1] - found.back().first_row;
      }
    }
    return found;
  }

  MatchedSets sets(const Run& run) const {
    MatchedSets sets;
    sets.start.reserve(run.last_group - run.first_group + 1);
    sets.weight.reserve(run.last_group - run.first_group);
    for (Index g = run.first_group; g < run.last_group; ++g) {
      sets.start.push_back(order.group_start[g + 1] - run.first_row);
      sets.weight.push_back(outcome_.weight ? outcome_.weight[order.source[order.group_start[g]]]
                                            : 1);
    }
    sets.is_case = gather<char>(outcome_.event, run.first_row, run.rows);
    return sets;
  }

  Strata strata(const Run& run) const {
    MatchedSets groups = sets(run);
    const Index count = run.rows;
    Strata strata{std::move(groups.start),
                  std::move(groups.weight),
                  std::move(groups.is_case),
                  // A matched set is a stratum with one time.
                  outcome_.time ? gather<double>(outcome_.time, 0, count) : Doubles(count),
                  {},
                  {},
                  outcome_.ties != Ties::kBreslow};
    if (!outcome_.time) return strata;
    if (outcome_.entry) strata.entry = gather<double>(outcome_.entry, 0, count);
    if (outcome_.weight) strata.row_weight = gather<double>(outcome_.weight, 0, count);
    std::fill(strata.weight.begin(), strata.weight.end(), 1.0);
    return strata;
  }

  RowOrder order;

 private:
  // A cohort's rows go in order of time, so that its sums run through memory in sequence.
  void place_rows(std::vector<Group>& groups) {
    if (outcome_.time && groups.size() == 1)
      return order.source.assign(outcome_.by_time, outcome_.by_time + outcome_.rows);
    order.source.resize(outcome_.rows);
    Index* source = order.source.data();
    const Index *group = outcome_.group, *by_time = outcome_.by_time, rows = outcome_.rows;
    // A run of one group is counted in a register, as above.
    for (Index k = 0; k < rows;) {
      const auto row_at = [&] { return by_time ? by_time[k] : k; };
      const Index code = group[row_at()];
      Index next = groups[code].next;
      for (; k < rows && group[row_at()] == code; ++k) source[next++] = row_at();
      groups[code].next = next;
    }
    // A matched set that is taken as a stratum has one time, so its cases come first.
    for (Index g = 0; !outcome_.time && g < first_group_[kRiskSets + 1]; ++g) {
      std::stable_partition(order.source.begin() + order.group_start[g],
                            order.source.begin() + order.group_start[g + 1],
                            [&](Index row) { return outcome_.event[row]; });
    }
  }

  void find_cases() {
    order.cases.resize(informative_groups() + 1);
    Index* next = order.cases.data();
    for (Index i = 0, end = first_row(kNoContrast); i < end;
         next += outcome_.event[order.source[i++]])
      *next = i;
    order.cases.pop_back();
  }

  const Outcome& outcome_;
  Index first_group_[kKinds + 1];
  double weighted_events_ = 0;
};

}  // namespace

Doubles Study::arrange(const Outcome& outcome) {
  Arrangement arranged(outcome);
  std::vector<Part> parts;
  segment_starts_.assign(1, 0);
  for (const Run& run : arranged.runs()) {
    auto& likelihood = parts.emplace_back(Part{run.rows, nullptr}).likelihood;
    if (run.kind == kRiskSets) {
      auto risk_sets = std::make_shared<CoxLikelihood>(arranged.strata(run));
      likelihood = risk_sets;
      if (outcome.time) cox_ = risk_sets;
    } else if (run.kind == kSingleCase) {
      likelihood = single_case_likelihood(arranged.sets(run));
    } else if (run.kind == kSeveralCases) {
      likelihood = exact_likelihood(arranged.sets(run));
    }
    // A short run joins the segment before it.
    if (run.first_row > 0 && run.rows < kSegmentRows / 4) segment_starts_.pop_back();
    segment_starts_.push_back(run.first_row + run.rows);
  }
  likelihood_ = concatenate(parts);

  const Index informative = arranged.first_row(kNoContrast);
  weighted_events_ = arranged.weighted_events();
  row_curvature_ = weighted_events_ / outcome.rows;
  contrasts_ = informative - arranged.informative_groups();
  Doubles weights;
  if (outcome.weight) weights = arranged.gather<double>(outcome.weight, 0, outcome.rows);
  order_ = std::make_shared<RowOrder>(std::move(arranged.order));
  return weights;
}

void Study::leave_out_cases(const Doubles& weights) {
  const Index sets = length(order_->cases);
  const Indices& start = order_->group_start;
  const auto matrix = sets > 0 ? matrix_->controls(start[sets] - sets) : nullptr;
  if (!matrix) return;
  Study controls = bare_copy();
  controls.order_ = nullptr, controls.matrix_ = matrix, controls.segment_starts_ = {0};
  std::vector<Part> parts;
  const Index pieces = (start[sets] - sets) / kSegmentRows + 1;
  for (Index k = 0; k < pieces; ++k) {
    const Index first = sets * k / pieces, count = sets * (k + 1) / pieces - first;
    MatchedSets run{Indices(count + 1), Doubles(count, 1.0), {}};
    for (Index s = 0; s <= count; ++s) run.start[s] = start[first + s] - start[first] - s;
    for (Index s = 0; !weights.empty() && s < count; ++s) run.weight[s] = weights[start[first + s]];
    const Index rows = run.start.back();
    parts.push_back({rows, single_case_likelihood(std::move(run))});
    controls.segment_starts_.push_back(controls.rows() + rows);
  }
  controls.likelihood_ = concatenate(parts);
  controls_ = std::make_shared<Study>(std::move(controls));
}

}  // namespace klncc
