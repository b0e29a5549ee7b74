#include "klncc/likelihood/running_sums.hpp"

#include <stdexcept>

#include "klncc/simd/elementary.hpp"

namespace klncc {
namespace {

constexpr double kMostMagnification = 1e3;  // of rounding, on average: 13 digits are left
constexpr double kLeastTotal = 1e-290;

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
Index add_tied_rows(const Strata& strata, Span rows, double stratum_weight, Index node,
                    Timeline& timeline, Index& terms) {
  Index events = 0;
  double weighted_events = 0;
  for (Index i = rows.begin; i < rows.end; ++i) {
    events += strata.is_event[i];
    weighted_events += strata.is_event[i] * strata.weight_of(i) * stratum_weight;
  }
  const bool apart = strata.efron && events > 1;
  const Index count = apart ? events : events > 0;
  node += events > 0;
  for (Index k = 0; k < count; ++k)
    timeline.terms[terms++] = {node, static_cast<double>(count - k) / count,
                               weighted_events / count};
  for (Index i = rows.begin; i < rows.end; ++i)
    timeline.exit[i] = node + (apart && !strata.is_event[i]);
  return node + apart;
}

Buffer<double> zeros(Index size) {
  Buffer<double> buffer(size);
  std::fill_n(buffer.data(), size, 0.0);
  return buffer;
}

}  // namespace

Timeline::Timeline(const Strata& strata)
    : exit(strata.start.back()),
      entry(strata.entry.size()),
      terms(std::count(strata.is_event.begin(), strata.is_event.end(), 1) + 1),
      row_weight(strata.row_weight.empty() ? nullptr : strata.row_weight.data()) {
  if (rows() > std::numeric_limits<Node>::max() / 2)
    throw std::length_error("A cohort can have at most 2,147,483,647 rows.");
  Index used = 0;
  Doubles times;  // of a stratum's nodes
  for (Index s = 0; s < length(strata.weight); ++s) {
    const Index begin = strata.start[s], end = strata.start[s + 1], first = first_node.back(),
                first_term = used;
    Index node = first;
    for (Index i = begin, next; i < end; i = next) {
      for (next = i + 1; next < end && strata.time[next] == strata.time[i];) ++next;
      if (next > i + 1) {
        node = add_tied_rows(strata, {i, next}, strata.weight[s], node, *this, used);
        continue;
      }
      // Events come at random, so this does not branch: a censored row's term is written over.
      exit[i] = node += strata.is_event[i];
      terms[used] = {node, 1, strata.weight_of(i) * strata.weight[s]};
      used += strata.is_event[i];
    }
    first_node.push_back(node + 1);
    for (Index t = first_term; t < used; ++t) weighted_events += terms[t].weighted_events;
    if (entry.empty()) continue;
    // A node's time is the earliest at which a row leaves it, or else that of the node before.
    times.assign(node + 1 - first, std::numeric_limits<double>::lowest());
    for (Index i = end - 1; i >= begin; --i) times[exit[i] - first] = strata.time[i];
    for (Index t = first_term; t < used; ++t) {
      if (terms[t].share < 1) times[terms[t].node + 1 - first] = times[terms[t].node - first];
    }
    find_entries(times, &strata.entry[begin], end - begin, first, &entry[begin]);
  }
  terms.resize(used);
}

bool evaluate_by_running_sums(const Timeline& timeline, const double* observed, RowValues lp,
                              Lane& loss, Runtime& runtime) {
  const Index size = timeline.nodes() * lp.width;
  const Scratch<double> nodes(runtime, 2 * size);
  std::fill_n(nodes.data(), 2 * size, 0.0);
  const bool accurate = with_width(lp.width, [&](auto width) {
    return KLNCC_DISPATCH(evaluate<width.value>)(timeline, observed, lp.data, nodes.data(),
                                                 nodes.data() + size, loss);
  });
  if (!accurate) take_logarithms(lp.data, timeline.rows() * lp.width);
  return accurate;
}

RunningCurvature::RunningCurvature(const Timeline& timeline, Buffer<double> lp, Runtime& runtime)
    : timeline_(timeline),
      risk_(std::move(lp)),
      hazard_(zeros(timeline.nodes())),
      own_(zeros(timeline.nodes())),
      with_next_(zeros(timeline.nodes())) {
  const Scratch<double> totals(runtime, timeline.nodes());
  std::fill_n(totals.data(), timeline.nodes(), 0.0);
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
    KLNCC_DISPATCH(add_changes<width.value>)(timeline_, risk_.data(), own_rows(values), nodes);
  });
}

void RunningCurvature::couple(double* nodes, int lanes) const {
  with_width(lanes, [&](auto width) {
    KLNCC_DISPATCH(couple_nodes<width.value>)(timeline_, own_.data(), with_next_.data(), nodes);
  });
}

void RunningCurvature::finish(RowValues values, const double* nodes) const {
  const RowValues own = own_rows(values);
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(finish_rows<width.value>)(timeline_, risk_.data(), hazard_.data(), nodes, own);
  });
  values.slice(own.rows, values.rows - own.rows).clear();
}

void RunningCurvature::apply(RowValues values, Runtime& runtime) const {
  apply_in_steps(values, runtime);
}

// The expected events, which are what is left of ∇²A 1 without the risk sets' means.
bool RunningCurvature::diagonal_bound(double* diagonal) const {
  std::fill_n(diagonal, timeline_.rows(), 1.0);
  finish({diagonal, timeline_.rows(), 1}, Doubles(nodes()).data());
  return true;
}

Doubles RunningCurvature::linear_predictor() const {
  Doubles lp(risk_.data(), risk_.data() + timeline_.rows());
  take_logarithms(lp.data(), length(lp));
  return lp;
}

}  // namespace klncc
