#include "klncc/sampling/redraws.hpp"

#include <algorithm>
#include <numeric>

#include "klncc/sampling/random.hpp"
#include "klncc/simd/vectorised.hpp"

namespace klncc::sampling {
namespace {

constexpr std::uint64_t kLeastDraws = 16;  // However many controls a set has.
// A set's part of `unshared` is small unless its pool is, so this many members will do for it.
constexpr Row kMostSquared = 64;
// Of a set's risk. What is left without one control is a difference, which rounding may wipe out.
constexpr double kLeastRest = 1e-10;

class Redrawer : public Visitor {
 public:
  Redrawer(Row rows, const Sets& sets, const Redraws& redraws)
      : sets_(sets), given_(redraws), width_(redraws.width), random_(redraws.seed) {
    found.means.resize(sets.count() * width_);
    found.influence.resize(rows * width_);
    found.unshared.resize(width_ * width_);
  }

  void visit(const RiskSet& risk_set, Row set, Row eligible) override {
    vectorised([&] { redraw_set(risk_set, set, eligible); });
  }

  Expectations found;

 private:
  void redraw_set(const RiskSet& risk_set, Row set, Row eligible) {
    const Row controls = std::min(given_.controls[set], eligible);
    const std::uint64_t wanted = std::max<std::uint64_t>(given_.effort, kLeastDraws * controls);
    fill_pool(risk_set, controls ? std::min<std::uint64_t>(wanted, eligible) : 0, eligible);
    const bool exact = controls <= 1 || controls == eligible;
    const Row draws = controls ? pool_.size() / controls : 1;
    const Row rounds = exact ? 1 : (wanted + pool_.size() - 1) / pool_.size();
    const double each = 1.0 / (static_cast<double>(rounds) * draws);

    double case_risk = 0;
    of_cases_.assign(width_, 0.0);
    for (const Row* row = sets_.begin(set); row != sets_.end(set); ++row) {
      case_risk += given_.risk[*row];
      add(of_cases_.data(), given_.risk[*row], given_.values + *row * width_);
    }
    for (Row round = 0; round < rounds; ++round) {
      if (!exact) random_.shuffle(order_);
      for (Row draw = 0; draw < draws; ++draw) {
        take_draw(order_.data() + draw * controls, controls, case_risk);
        add(found.means.data() + set * width_, each, mean_.data());
      }
    }
    if (controls) credit_pool(each * (sets_.end(set) - sets_.begin(set)));
  }

  // A systematic sample, in which every eligible row is equally likely.
  void fill_pool(const RiskSet& risk_set, Row size, Row eligible) {
    pool_.resize(size), order_.resize(size), risks_.resize(size), values_.resize(size * width_);
    times_drawn_.assign(size, 0.0), moves_.assign(size * width_, 0.0);
    if (size == 0) return;
    const Row step = eligible / size, rest = eligible % size, first = random_.below(eligible);
    std::uint64_t rank = first / size, carried = first % size;
    for (Row i = 0; i < size; ++i) {
      pool_[i] = rank, order_[i] = i;
      const bool carry = (carried += rest) >= size;
      rank += step + carry, carried -= carry * size;
    }
    risk_set.to_matched_rows(pool_);
    for (Row i = 0; i < size; ++i) {
      prefetch(given_.values, i);
      risks_[i] = given_.risk[pool_[i]];
      std::copy_n(given_.values + pool_[i] * width_, width_, values_.data() + i * width_);
    }
  }

  // Finds one draw's mean, and how far each of its controls moves the score by being there.
  void take_draw(const Row* members, Row count, double total) {
    mean_ = of_cases_;
    for (const Row* i = members; i != members + count; ++i) {
      total += risks_[*i];
      add(mean_.data(), risks_[*i], values_.data() + *i * width_);
    }
    const double inverse = 1 / total;
    for (double& value : mean_) value *= inverse;
    for (const Row* i = members; i != members + count; ++i) {
      const double odds = risks_[*i] / std::max(total - risks_[*i], kLeastRest * total);
      const double* own = values_.data() + *i * width_;
      double* move = moves_.data() + *i * width_;
      for (std::size_t j = 0; j < width_; ++j) move[j] += odds * (mean_[j] - own[j]);
      ++times_drawn_[*i];
    }
  }

  // A row that is drawn takes another's place, so its influence is its move less the usual one.
  void credit_pool(double weight) {
    const Row size = pool_.size(), step = (size + kMostSquared - 1) / kMostSquared;
    const double drawn = std::accumulate(times_drawn_.begin(), times_drawn_.end(), 0.0);
    usual_.assign(width_, 0.0);
    for (Row i = 0; i < size; ++i) add(usual_.data(), 1 / drawn, moves_.data() + i * width_);
    for (Row i = 0; i < size; ++i) {
      prefetch(found.influence.data(), i);
      add(moves_.data() + i * width_, -times_drawn_[i], usual_.data());
      add(found.influence.data() + pool_[i] * width_, weight, moves_.data() + i * width_);
    }
    for (Row i = step / 2; i < size; i += step) {
      const double* move = moves_.data() + i * width_;
      for (std::size_t j = 0; j < width_; ++j) {
        add(found.unshared.data() + j * width_, step * weight * weight * move[j], move);
      }
    }
  }

  // The pool's rows lie far apart, so a later one is asked for while the i-th is used.
  void prefetch(const double* by_row, Row i) const {
    constexpr std::size_t kAhead = 8, kLine = 8;
    const double* row = by_row + pool_[std::min(i + kAhead, pool_.size() - 1)] * width_;
    for (std::size_t j = 0; j < width_; j += kLine) __builtin_prefetch(row + j);
  }

  void add(double* __restrict sum, double weight, const double* __restrict values) const {
    for (std::size_t j = 0; j < width_; ++j) sum[j] += weight * values[j];
  }

  const Sets& sets_;
  const Redraws& given_;
  const std::size_t width_;
  SubsetSampler random_;
  std::vector<Row> pool_, order_;
  std::vector<double> risks_, times_drawn_;      // By place in the pool.
  std::vector<double> values_, moves_;           // Places × width.
  std::vector<double> of_cases_, mean_, usual_;  // By column.
};

}  // namespace

Expectations redraw(const FollowUp& follow_up, const Sets& sets, const Redraws& redraws,
                    Runtime& runtime) {
  require(redraws.controls.size() == sets.count(), "need a number of controls for each set");
  Redrawer redrawer(follow_up.time.size(), sets, redraws);
  sweep(follow_up, sets, redrawer, runtime);
  return std::move(redrawer.found);
}

}  // namespace klncc::sampling
