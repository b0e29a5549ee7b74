#include "klncc/likelihood/running_sums.hpp"

#include <stdexcept>
#include <utility>

#include "klncc/simd/elementary.hpp"

namespace klncc {
namespace {

constexpr double kMostMagnification = 1e3;  // of rounding, on average: 13 digits are left
template <class T>
constexpr T kLeastTotal = std::is_same_v<T, float> ? 1e-30 : 1e-290;

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/likelihood/running_sums.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

// Gives some rows the last of `times` that is not after their entry. The first time is −∞. Many
// searches advance together, without branches, so that their reads of memory overlap.
void find_entries(const Doubles& times, const double* entry, Index rows, Index first_node,
                  Timeline::Node* nodes) {
  constexpr Index kTogether = 32;
  for (Index first = 0; first < rows; first += kTogether) {
    const Index count = std::min(kTogether, rows - first);
    Index low[kTogether] = {};
    for (Index size = length(times); size > 1; size -= size / 2) {
      for (Index k = 0; k < count; ++k)
        low[k] += (times[low[k] + size / 2] <= entry[first + k]) * (size / 2);
    }
    for (Index k = 0; k < count; ++k) nodes[first + k] = first_node + low[k];
  }
}

// Places the rows that leave at one time, of which there are several. Returns the last node.
Index add_tied_rows(const Strata& strata, Span rows, Index stratum, Index node,
                    Timeline& timeline) {
  Index events = 0;
  double weighted_events = 0;
  for (Index i = rows.begin; i < rows.end && strata.is_event[i]; ++i)
    ++events, weighted_events += strata.weight_of(i) * strata.weight[stratum];
  const bool apart = strata.efron && events > 1;
  if (events > 0) timeline.events[++node] = apart ? 0 : weighted_events;
  if (apart) {
    const Index after = rows.begin + events;
    timeline.events[node + 1] = 0;
    timeline.ties.push_back({static_cast<Timeline::Node>(node), static_cast<Timeline::Node>(events),
                             weighted_events / events,
                             after == strata.start[stratum + 1] || strata.is_event[after]});
  }
  std::fill_n(timeline.exit.begin() + rows.begin, events, node);
  std::fill(timeline.exit.begin() + rows.begin + events, timeline.exit.begin() + rows.end,
            node + apart);
  return node + apart;
}

}  // namespace

Timeline::Timeline(const Strata& strata)
    : exit(strata.start.back()),
      entry(strata.entry.size()),
      first_row(strata.start),
      events(std::count(strata.is_event.begin(), strata.is_event.end(), 1) + first_row.size()),
      unweighted_rows(strata.row_weight.empty() &&
                      std::count(strata.weight.begin(), strata.weight.end(), 1.0) ==
                          length(strata.weight)),
      row_weight(strata.row_weight.empty() ? nullptr : strata.row_weight.data()) {
  if (rows() > std::numeric_limits<Node>::max() / 2)
    throw std::length_error("A cohort can have at most 2,147,483,647 rows.");
  Doubles times;  // of a stratum's nodes
  for (Index s = 0; s < length(strata.weight); ++s) {
    const Index begin = strata.start[s], end = strata.start[s + 1], first = first_node.back(),
                first_tie = length(ties);
    Index node = first;
    for (Index i = begin, next; i < end; i = next) {
      for (next = i + 1; next < end && strata.time[next] == strata.time[i];) ++next;
      if (next > i + 1) {
        node = add_tied_rows(strata, {i, next}, s, node, *this);
        continue;
      }
      // Events come at random, so this does not branch: a censored row's weight is written over.
      events[node + 1] = strata.weight_of(i) * strata.weight[s];
      exit[i] = node += strata.is_event[i];
    }
    first_node.push_back(node + 1);
    events[node + 1] = 0;
    if (entry.empty()) continue;
    // A node's time is the earliest at which a row leaves it, or else that of the node before.
    times.assign(node + 1 - first, std::numeric_limits<double>::lowest());
    for (Index i = end - 1; i >= begin; --i) times[exit[i] - first] = strata.time[i];
    for (Index t = first_tie; t < length(ties); ++t)
      times[ties[t].node + 1 - first] = times[ties[t].node - first];
    find_entries(times, &strata.entry[begin], end - begin, first, &entry[begin]);
  }
  events.resize(nodes());
  for (double weight : events) weighted_events += weight, unweighted &= weight == 0 || weight == 1;
  for (const Tie& tie : ties)
    weighted_events += tie.weight * tie.count, unweighted &= tie.weight == 1;
}

template <class T>
bool evaluate_by_running_sums(const Timeline& timeline, const double* observed, RowsOf<T> lp,
                              Lane& loss, Runtime& runtime) {
  const Index size = timeline.nodes() * lp.width;
  const Scratch<T> nodes(runtime, 2 * size);
  const bool accurate = with_width(lp.width, [&](auto width) {
    return KLNCC_DISPATCH(evaluate<width.value, T>)(timeline, observed, lp.data, nodes.data(),
                                                    nodes.data() + size, loss);
  });
  if constexpr (std::is_same_v<T, double>) {
    if (!accurate) take_logarithms(lp.data, timeline.rows() * lp.width);
  }
  return accurate;
}
template bool evaluate_by_running_sums(const Timeline&, const double*, RowValues, Lane&, Runtime&);
template bool evaluate_by_running_sums(const Timeline&, const double*, RowFloats, Lane&, Runtime&);

RunningCurvature::RunningCurvature(const Timeline& timeline, Buffer<double> lp, double spread,
                                   Runtime& runtime)
    : timeline_(timeline),
      risk_(std::move(lp)),
      hazard_(timeline.nodes()),
      own_(timeline.nodes()),
      with_next_(timeline.nodes()),
      takes_floats_(timeline.suits_floats() && spread <= kWidestFloatSpread) {
  const Scratch<double> totals(runtime, timeline.nodes());
  exponentiate(risk_.data(), timeline.rows());
  accurate_ = KLNCC_DISPATCH(weigh_nodes)(timeline, risk_.data(), totals.data(), hazard_.data(),
                                          own_.data(), with_next_.data());
}

// Rows past the timeline's own belong to strata with no event.
RowValues RunningCurvature::own_rows(RowValues values) const {
  return values.slice(0, std::clamp<Index>(timeline_.rows() - values.first, 0, values.rows));
}

void RunningCurvature::gather(RowValues values, double* nodes) const {
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(add_changes<width.value, double>)(timeline_, risk_.data(), own_rows(values),
                                                     nodes);
  });
}

void RunningCurvature::couple(double* nodes, int lanes) const {
  with_width(lanes, [&](auto width) {
    KLNCC_DISPATCH(sum_backwards<width.value, double>)(timeline_, nodes);
    KLNCC_DISPATCH(weigh_and_sum<width.value, double>)(timeline_, own_.data(), with_next_.data(),
                                                       nodes);
  });
}

void RunningCurvature::finish(RowValues values, const double* nodes) const {
  const RowValues own = own_rows(values);
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(finish_rows<width.value, double>)(timeline_, risk_.data(), hazard_.data(), nodes,
                                                     own);
  });
  values.slice(own.rows, values.rows - own.rows).clear();
}

void RunningCurvature::apply_one_side(RowValues values, Carried& carried) const {
  std::call_once(paired_, [&] {
    double* weight = pair_weight_.reserve(nodes());
    for (Index k = 0; k < nodes(); ++k)
      weight[k] = own_.data()[k] + (k > 0 ? 2 * with_next_.data()[k - 1] : 0);
    KLNCC_DISPATCH(sum_forwards<1, double>)(timeline_, weight);
  });
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(one_side<width.value>)(timeline_, risk_.data(), hazard_.data(),
                                          pair_weight_.data(), with_next_.data(), values, carried);
  });
}

template <class T>
void RunningCurvature::apply_to(RowsOf<T> values, Runtime& runtime) const {
  values.first = 0;
  const Scratch<T> sums(runtime, nodes() * values.width);
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(sum_at_risk<width.value, T>)(timeline_, risk_.data(), values.data, sums.data());
    KLNCC_DISPATCH(weigh_and_sum<width.value, T>)(timeline_, own_.data(), with_next_.data(),
                                                  sums.data());
    KLNCC_DISPATCH(finish_rows<width.value, T>)(timeline_, risk_.data(), hazard_.data(),
                                                sums.data(), values.slice(0, timeline_.rows()));
  });
  values.slice(timeline_.rows(), values.rows - timeline_.rows()).clear();
}

void RunningCurvature::apply(RowValues values, Runtime& runtime) const {
  apply_to(values, runtime);
}

void RunningCurvature::apply_to_floats(RowFloats values, Runtime& runtime) const {
  takes_floats_ ? apply_to(values, runtime) : Curvature::apply_to_floats(values, runtime);
}

// The expected events, which are what is left of ∇²A 1 without the risk sets' means.
bool RunningCurvature::diagonal_bound(double* diagonal) const {
  std::fill_n(diagonal, timeline_.rows(), 1.0);
  finish({diagonal, timeline_.rows(), 1}, Doubles(nodes()).data());
  return true;
}

bool RunningCurvature::running_terms(RunningTerm* terms) const {
  if (!timeline_.entry.empty()) return false;
  for (Index s = 0; s + 1 < length(timeline_.first_node); ++s) {
    // A node's total is the sum from the first row that reaches it.
    Index node = timeline_.first_node[s];
    for (Index i = timeline_.first_row[s]; i < timeline_.first_row[s + 1]; ++i) {
      const double weight = risk_.data()[i] * (timeline_.row_weight ? timeline_.row_weight[i] : 1);
      terms[i] = {weight * hazard_.data()[timeline_.exit[i]], weight};
      for (; node <= timeline_.exit[i]; ++node)
        terms[i].own += own_.data()[node], terms[i].with_saved += 2 * with_next_.data()[node];
    }
  }
  return true;
}

Doubles RunningCurvature::linear_predictor() const {
  Doubles lp(risk_.data(), risk_.data() + timeline_.rows());
  take_logarithms(lp.data(), length(lp));
  return lp;
}

}  // namespace klncc
