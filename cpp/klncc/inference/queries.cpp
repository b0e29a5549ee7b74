#include "klncc/inference/queries.hpp"

namespace klncc {
namespace {

// Calls visit(first, count, lanes) for each run of up to 16 vectors.
template <class Visit>
void in_lanes(Index vectors, Index rows, Visit visit) {
  Buffer<double> buffer(rows * width_for(vectors));
  for (Index first = 0; first < vectors; first += kLanes) {
    const int count = static_cast<int>(std::min<Index>(kLanes, vectors - first));
    visit(first, count, RowValues{buffer.data(), rows, width_for(count)});
  }
}

void read_lanes(const RowOrder& order, const double* vectors, int count, RowValues lanes) {
  lanes.clear();
  for (Index i = 0; i < lanes.rows; ++i) {
    for (int lane = 0; lane < count; ++lane)
      lanes[i][lane] = vectors[lane * lanes.rows + order.source[i]];
  }
}

void write_lanes(const RowOrder& order, RowValues lanes, int count, double* vectors) {
  for (Index i = 0; i < lanes.rows; ++i) {
    for (int lane = 0; lane < count; ++lane)
      vectors[lane * lanes.rows + order.source[i]] = lanes[i][lane];
  }
}

void predict(const Study& study, Coefficients coef, RowValues lp, Runtime& runtime) {
  const Index size = study.matrix().columns();
  Indices columns;
  Lanes values;
  for (Index j = 0; j < size; ++j) {
    Lane value;
    for (int lane = 0; lane < coef.count; ++lane) value[lane] = coef.data[lane * size + j];
    if (any_nonzero(value)) columns.push_back(j), values.push_back(value);
  }
  study.matrix().select(columns, runtime)->multiply(values.data(), lp, runtime);
  study.add_offset(lp);
}

}  // namespace

void evaluate(const Study& whole, Coefficients coef, const Evaluation& out, Runtime& runtime) {
  const Study& study = out.linear || out.residual ? whole : whole.for_fitting();
  const Index size = study.matrix().columns(), rows = study.rows();
  in_lanes(coef.count, rows, [&](Index first, int count, RowValues lanes) {
    predict(study, {coef.data + first * size, count}, lanes, runtime);
    if (out.linear) write_lanes(study.order(), lanes, count, out.linear + first * rows);
    if (!out.loss && !out.residual && !out.gradient) return;
    const Lane loss = study.likelihood().evaluate(lanes, runtime);
    if (out.loss) std::copy_n(loss.value, count, out.loss + first);
    if (out.residual) write_lanes(study.order(), lanes, count, out.residual + first * rows);
    if (!out.gradient) return;
    Lanes gradient(size);
    study.matrix().select(all_of(size), runtime)->correlate(lanes, gradient.data(), runtime);
    for (int lane = 0; lane < count; ++lane) {
      for (Index j = 0; j < size; ++j) out.gradient[(first + lane) * size + j] = gradient[j][lane];
    }
  });
}

void read_columns(const Study& study, const Indices& columns, Indices rows, double* out) {
  const Indices position = study.order().positions();
  for (Index& row : rows) row = position[row];
  Doubles ordered(study.rows());
  for (Index j : columns) {
    study.matrix().read_column(j, ordered.data());
    for (Index i : rows) *out++ = ordered[i];
  }
}

void read_non_zeros(const Study& study, const Indices& columns, std::int32_t* rows,
                    double* values) {
  const Index* source = study.order().source.data();
  for (Index j : columns) {
    const NonZeros x = study.matrix().non_zeros(j);
    for (Index k = 0; k < x.count; ++k) *rows++ = static_cast<std::int32_t>(source[x.row[k]]);
    study.matrix().read_non_zeros(j, values);
    values += x.count;
  }
}

Doubles ordered_linear(const Study& study, const double* coef, Runtime& runtime) {
  Doubles lp(study.rows());
  predict(study, {coef, 1}, {lp.data(), study.rows(), 1}, runtime);
  return lp;
}

void apply_curvature(const Study& study, const Curvature& curvature, double* values, Index count,
                     Runtime& runtime) {
  in_lanes(count, study.rows(), [&](Index first, int used, RowValues lanes) {
    read_lanes(study.order(), values + first * lanes.rows, used, lanes);
    curvature.apply(lanes, runtime);
    write_lanes(study.order(), lanes, used, values + first * lanes.rows);
    runtime.poll();
  });
}

void correlate(const Study& study, const double* values, Index count, double* out,
               Runtime& runtime) {
  const Indices all = all_of(study.matrix().columns());
  const auto columns = study.matrix().select(all, runtime);
  in_lanes(count, study.rows(), [&](Index first, int used, RowValues lanes) {
    read_lanes(study.order(), values + first * lanes.rows, used, lanes);
    Lanes sums(all.size());
    columns->correlate(lanes, sums.data(), runtime);
    for (int lane = 0; lane < used; ++lane) {
      for (const Lane& sum : sums) *out++ = sum[lane];
    }
  });
}

void share_among_at_risk(const Study& study, const double* lp, const double* events, Index count,
                         double* out, Runtime& runtime) {
  const RiskGraph& graph = study.cox()->graph();
  const RiskShares shares(graph, lp, study.cox()->weighted_events());
  const Index terms = length(graph.denominators);
  std::fill_n(out, count * study.rows(), 0.0);
  for (Index k = 0; k < count; ++k, events += terms, out += study.rows()) {
    const Doubles shared = shares.share_out({events, events + terms});
    for (Index i = 0; i < graph.rows(); ++i) out[study.order().source[i]] = shared[i];
    runtime.poll();
  }
}

void risk_set_means(const Study& study, const RiskShares& shares, const double* values, Index count,
                    double* out, Runtime& runtime) {
  const Index terms = length(shares.log_totals());
  Doubles means(terms * width_for(count));
  in_lanes(count, study.rows(), [&](Index first, int used, RowValues lanes) {
    read_lanes(study.order(), values + first * lanes.rows, used, lanes);
    shares.means(lanes, means.data(), runtime);
    for (Index t = 0; t < terms; ++t) {
      for (int lane = 0; lane < used; ++lane)
        out[(first + lane) * terms + t] = means[t * lanes.width + lane];
    }
    runtime.poll();
  });
}

}  // namespace klncc
