#include "klncc/likelihood/risk_graph.hpp"

#include <algorithm>

namespace klncc {
namespace {

struct Pair {
  Index key, value;
};
using Pairs = std::vector<Pair, AlignedAllocator<Pair>>;
constexpr Index kNone = -1;

// Groups (key, value) pairs by key, in linear time.
void group_by_key(const Pairs& pairs, Index keys, Lists& grouped) {
  grouped.start.assign(keys + 2, 0);
  for (const auto& pair : pairs) ++grouped.start[pair.key + 2];
  for (Index key = 2; key < keys + 2; ++key) grouped.start[key] += grouped.start[key - 1];
  grouped.value.resize(pairs.size());
  for (const auto& [key, value] : pairs) grouped.value[grouped.start[key + 1]++] = value;
  grouped.start.pop_back();
}

// Adds one stratum at a time. Times are indices into the stratum's distinct event times.
class Builder {
 public:
  Builder(const Strata& strata, RiskGraph& graph) : strata_(strata), graph_(graph) {}

  void build() {
    const Index rows = strata_.start.back(),
                events = std::count(strata_.is_event.begin(), strata_.is_event.end(), 1);
    uses_.reserve(rows), graph_.denominators.reserve(events);
    graph_.links.reserve(events), graph_.weights.links.reserve(events);
    for (Index stratum = 0; stratum < length(strata_.weight); ++stratum) add_stratum(stratum);
    group_by_key(uses_, rows, graph_.uses);
    graph_.weights.uses.resize(uses_.size());
    for (Index i = 0; i < rows; ++i) {
      for (Index e = graph_.uses.start[i]; e < graph_.uses.start[i + 1]; ++e)
        graph_.weights.uses[e] = strata_.weight_of(i);
    }
  }

 private:
  void add_stratum(Index stratum) {
    const Index begin = strata_.start[stratum], end = strata_.start[stratum + 1];
    find_events(begin, end);
    place_rows(begin, end);
    parts_.clear();
    parts_.reserve(times_.size());
    add_chains(from_start_, length(times_), false);
    for (Index level = 0; level < length(late_); ++level) {
      // Level 0 holds rows at risk at one time alone.
      add_chains(late_[level], Index{1} << std::max<Index>(level - 1, 0), true);
    }
    group_by_key(parts_, length(times_), grouped_);
    for (Index t = 0; t < length(times_); ++t) add_denominators(t, strata_.weight[stratum]);
  }

  void find_events(Index begin, Index end) {
    times_.clear();
    events_.start.clear();
    events_.value.clear();
    for (Index row = begin; row < end; ++row) {
      if (!strata_.is_event[row]) continue;
      if (times_.empty() || times_.back() != strata_.time[row]) {
        times_.push_back(strata_.time[row]);
        events_.start.push_back(length(events_.value));
      }
      events_.value.push_back(row);
    }
    events_.start.push_back(length(events_.value));
  }

  // Under Efron's rule, tied events are summed apart from the rest of their risk set.
  bool events_apart(Index t) const {
    return strata_.efron && events_.start[t + 1] - events_.start[t] > 1;
  }

  void place_rows(Index begin, Index end) {
    from_start_.clear();
    from_start_.reserve(end - begin);
    for (Pairs& level : late_) level.clear();
    Index passed = 0;
    for (Index row = begin; row < end; ++row) {
      while (passed < length(times_) && times_[passed] <= strata_.time[row]) ++passed;
      const Index last = passed - 1 - (strata_.is_event[row] && events_apart(passed - 1));
      const Index first =
          strata_.entry.empty()
              ? 0
              : std::upper_bound(times_.begin(), times_.end(), strata_.entry[row]) - times_.begin();
      if (first > last) continue;
      if (first == 0) {
        from_start_.push_back({last, row});
        continue;
      }
      const Index level = first == last ? 0 : 64 - __builtin_clzll(first ^ last);
      if (level >= length(late_)) late_.resize(level + 1);
      late_[level].push_back({last, row});
      if (level > 0) late_[level].push_back({first, row});
    }
  }

  // One chain for each block of times. With `alternate`, even blocks lie before their cut and grow
  // forwards in time; all other blocks grow backwards.
  void add_chains(const Pairs& rows, Index block, bool alternate) {
    if (rows.empty()) return;
    group_by_key(rows, length(times_), grouped_);
    for (Index low = 0; low < length(times_); low += block) {
      const Index size = std::min(block, length(times_) - low);
      const bool forwards = alternate && low / block % 2 == 0;
      Index node = kNone;
      for (Index step = 0; step < size; ++step) {
        const Index t = forwards ? low + step : low + size - 1 - step;
        if (grouped_.start[t] < grouped_.start[t + 1]) {
          add_members(grouped_, t);
          if (node != kNone) add_link(node, 1);
          node = close_node();
        }
        if (node != kNone) parts_.push_back({t, node});
      }
    }
  }

  void add_denominators(Index t, double stratum_weight) {
    const Index *part = grouped_.value.data() + grouped_.start[t],
                *event = events_.value.data() + events_.start[t];
    const Index parts = grouped_.start[t + 1] - grouped_.start[t];
    const Index events = events_.start[t + 1] - events_.start[t];
    Index at_risk = parts == 1 ? *part : kNone;
    if (parts > 1) {
      for (Index k = 0; k < parts; ++k) add_link(part[k], 1);
      at_risk = close_node();
    }
    double weighted_events = 0;
    for (Index k = 0; k < events; ++k)
      weighted_events += strata_.weight_of(event[k]) * stratum_weight;
    if (!events_apart(t)) return graph_.denominators.push_back({at_risk, weighted_events, *event});
    add_members(events_, t);
    const Index tied = close_node(), links = at_risk == kNone ? 1 : 2;
    graph_.ties.push_back(
        {length(graph_.denominators), events, length(graph_.links) + links - 1, links});
    for (Index k = 0; k < events; ++k) {
      if (at_risk != kNone) add_link(at_risk, 1);
      add_link(tied, static_cast<double>(events - k) / events);
      graph_.denominators.push_back({close_node(), weighted_events / events, event[k]});
    }
  }

  // These two add into the node that close_node() will return.
  void add_members(const Lists& rows, Index key) {
    for (Index k = rows.start[key]; k < rows.start[key + 1]; ++k)
      uses_.push_back({rows.value[k], graph_.nodes});
  }
  void add_link(Index node, double weight) {
    graph_.links.push_back({node, graph_.nodes});
    graph_.weights.links.push_back(weight);
  }
  Index close_node() { return graph_.nodes++; }

  const Strata& strata_;
  RiskGraph& graph_;
  Doubles times_;
  Lists events_, grouped_;
  Pairs uses_;                // (row, node)
  Pairs from_start_, parts_;  // (time, row) and (time, node)
  std::vector<Pairs> late_;   // (time, row), by the level of the row's cut
};

}  // namespace

RiskGraph::RiskGraph(const Strata& strata) { Builder(strata, *this).build(); }

Doubles RiskGraph::by_node(const Doubles& weighted_events) const {
  Doubles sums(nodes);
  for (Index t = 0; t < length(denominators); ++t) sums[denominators[t].node] += weighted_events[t];
  return sums;
}

}  // namespace klncc
