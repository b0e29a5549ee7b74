// The risk-set totals of a cohort, as a graph of additions.
//
// A running total that subtracts the rows leaving the risk set loses every digit once a large risk
// has passed through it. Here totals are only ever added. A row at risk from the start joins one
// chain of running sums. A late entrant's run of event times is cut at the roundest index inside
// it, and joins two chains that both grow towards that cut. Each risk set is then a sum of at most
// log₂(event times) chain nodes, and there are at most three edges for each row.
#pragma once

#include "klncc/base/buffer.hpp"

namespace klncc {

// Strata in consecutive rows, each by ascending time, and with events first at each time. A row is
// at risk on (entry, time].
struct Strata {
  Indices start{0};  // one more entry than there are strata
  Doubles weight;    // by stratum: multiplies its terms
  std::vector<char> is_event;
  Doubles time;
  Doubles entry;       // empty if all are at risk from the start
  Doubles row_weight;  // empty if all are 1
  bool efron = true;

  double weight_of(Index row) const { return row_weight.empty() ? 1 : row_weight[row]; }
};

// Lists of values by key: those of key k are at start[k]..start[k + 1].
struct Lists {
  Indices start{0}, value;
};

// Adds an earlier node into a later one.
struct Link {
  Index from, to;
};

struct EdgeWeights {
  Doubles uses, links;
};

// A term weighted_events · log(total of node) of A. Efron's rule gives one for each of the tied
// events.
struct Denominator {
  Index node;
  double weighted_events;
  Index event_row;  // a row whose event this term belongs to
};

// The denominators of d tied events under Efron's rule, which are consecutive. The k-th, from 0,
// takes the sum of those events through the link `link + k · link_step`, with the weight (d − k)/d.
struct EfronTie {
  Index first_denominator, events, link, link_step;
};

struct RiskGraph {
  Index nodes = 0;
  Lists uses;               // the nodes that each row is added into
  std::vector<Link> links;  // by ascending `to`
  EdgeWeights weights;
  std::vector<Denominator> denominators;  // by stratum, then by ascending time
  std::vector<EfronTie> ties;             // in the same order

  explicit RiskGraph(const Strata& strata);
  // Sums the denominators' `events` by node.
  Doubles by_node(const Doubles& events) const;

  Index rows() const { return length(uses.start) - 1; }
};

}  // namespace klncc
