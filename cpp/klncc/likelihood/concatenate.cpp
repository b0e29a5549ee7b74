#include <numeric>

#include "klncc/likelihood/likelihood.hpp"

namespace klncc {
namespace {

// The parts that some rows cover.
template <class T>
struct Covered {
  const Indices& start;
  RowsOf<T> values;
  Index first = part_at(values.first), count = part_at(values.first + values.rows) - first;

  Index part_at(Index row) const {
    return std::lower_bound(start.begin(), start.end(), row) - start.begin();
  }

  // Calls visit(part, its rows, runtime) for each.
  template <class Visit>
  void for_each(Runtime& runtime, Visit visit) const {
    const auto task = [&](Index begin, Index end, Runtime& own) {
      for (Index k = first + begin; k < first + end; ++k)
        visit(k, values.slice(start[k] - values.first, start[k + 1] - start[k]), own);
    };
    runtime.share_out(count, 50.0 * values.rows * (values.width + 4), task);
  }
};

template <class Parts>
bool all_take_floats(const Parts& parts) {
  return std::all_of(parts.begin(), parts.end(),
                     [](const auto& part) { return !part || part->takes_floats(); });
}

struct JoinedCurvature : Curvature {
  const Indices& start;
  std::vector<std::unique_ptr<Curvature>> parts;

  explicit JoinedCurvature(const Indices& starts) : start(starts), parts(starts.size() - 1) {}

  void apply(RowValues values, Runtime& runtime) const override {
    Covered<double>{start, values}.for_each(runtime, [&](Index k, RowValues rows, Runtime& own) {
      parts[k] ? parts[k]->apply(rows, own) : rows.clear();
    });
  }

  void apply_to_floats(RowFloats values, Runtime& runtime) const override {
    Covered<float>{start, values}.for_each(runtime, [&](Index k, RowFloats rows, Runtime& own) {
      parts[k] ? parts[k]->apply_to_floats(rows, own) : rows.clear();
    });
  }
  bool takes_floats() const override { return all_take_floats(parts); }

  void differentiate(RowValues values, Runtime& runtime) const override {
    Covered<double>{start, values}.for_each(runtime, [&](Index k, RowValues rows, Runtime& own) {
      parts[k] ? parts[k]->differentiate(rows, own) : rows.clear();
    });
  }

  bool diagonal_bound(double* diagonal) const override {
    std::fill_n(diagonal, start.back(), 0.0);
    for (Index k = 0; k < length(parts); ++k) {
      if (parts[k] && !parts[k]->diagonal_bound(diagonal + start[k])) return false;
    }
    return true;
  }

  bool running_terms(RunningTerm* terms) const override {
    for (Index k = 0; k < length(parts); ++k) {
      if (parts[k] && !parts[k]->running_terms(terms + start[k])) return false;
    }
    return true;
  }
};

class JoinedLikelihood : public Likelihood {
 public:
  explicit JoinedLikelihood(const std::vector<Part>& parts) {
    for (const auto& [rows, likelihood] : parts) {
      start_.push_back(start_.back() + rows);
      parts_.push_back(likelihood);
    }
  }

  Lane evaluate(RowValues lp, Runtime& runtime) const override {
    return add_up(&Likelihood::evaluate, lp, runtime);
  }
  Lane evaluate_floats(RowFloats lp, Runtime& runtime) const override {
    return add_up(&Likelihood::evaluate_floats, lp, runtime);
  }
  bool takes_floats() const override { return all_take_floats(parts_); }

  double saturated_loss() const override {
    double sum = 0;
    for (const auto& part : parts_) sum += part ? part->saturated_loss() : 0;
    return sum;
  }

  Evaluator on_rows(RowValues present) const override {
    std::vector<Evaluator> parts;
    for (Index k = 0; k < length(parts_); ++k) {
      const RowValues own = present.slice(start_[k], start_[k + 1] - start_[k]);
      parts.push_back(parts_[k] ? parts_[k]->on_rows(own) : nullptr);
    }
    return [this, parts = std::move(parts)](RowValues lp, Runtime& runtime) {
      Lane loss;
      for (Index k = 0; k < length(parts); ++k) {
        const RowValues own = lp.slice(start_[k], start_[k + 1] - start_[k]);
        parts[k] ? void(loss += parts[k](own, runtime)) : own.clear();
      }
      return loss;
    };
  }

  std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const override {
    auto joined = std::make_unique<JoinedCurvature>(start_);
    runtime.share_out(length(parts_), 250.0 * start_.back(),
                      [&](Index begin, Index end, Runtime& own) {
                        for (Index k = begin; k < end; ++k) {
                          if (parts_[k])
                            joined->parts[k] = parts_[k]->curvature(lp + start_[k], own);
                        }
                      });
    return joined;
  }

 private:
  template <class T>
  Lane add_up(Lane (Likelihood::*method)(RowsOf<T>, Runtime&) const, RowsOf<T> lp,
              Runtime& runtime) const {
    const Covered<T> covered{start_, lp};
    Lanes losses(covered.count);
    covered.for_each(runtime, [&](Index k, RowsOf<T> rows, Runtime& own) {
      if (!parts_[k]) return rows.clear();
      losses[k - covered.first] = (*parts_[k].*method)(rows, own);
    });
    return std::accumulate(losses.begin(), losses.end(), Lane());
  }

  Indices start_{0};
  std::vector<std::shared_ptr<const Likelihood>> parts_;
};

}  // namespace

std::shared_ptr<const Likelihood> concatenate(const std::vector<Part>& parts) {
  if (parts.size() == 1 && parts[0].likelihood) return parts[0].likelihood;
  return std::make_shared<JoinedLikelihood>(parts);
}

}  // namespace klncc
