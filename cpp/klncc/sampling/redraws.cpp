#include "klncc/sampling/redraws.hpp"

#include "klncc/sampling/random.hpp"

namespace klncc::sampling {
namespace {

constexpr std::uint64_t kLeastDraws = 16;  // However many controls a set has.

class Redrawer : public Visitor {
 public:
  Redrawer(const Sets& sets, const Redraws& redraws)
      : means(sets.count() * redraws.width), sets_(sets), given_(redraws), random_(redraws.seed) {}

  void visit(const RiskSet& risk_set, Row set, Row eligible) override {
    const Row controls = std::min(given_.controls[set], eligible);
    const std::uint64_t wanted = std::max<std::uint64_t>(given_.effort, kLeastDraws * controls);
    fill_pool(risk_set, controls ? std::min<std::uint64_t>(wanted, eligible) : 0, eligible);
    const bool exact = controls <= 1 || controls == eligible;
    const Row draws = controls ? pool_.size() / controls : 1;
    const Row rounds = exact ? 1 : (wanted + pool_.size() - 1) / pool_.size();

    double of_cases = 0, case_share = 0;
    for (const Row* row = sets_.begin(set); row != sets_.end(set); ++row) {
      of_cases += given_.risk[*row];
    }
    std::fill(shares_.begin(), shares_.end(), 0.0);
    for (Row round = 0; round < rounds; ++round) {
      if (!exact) random_.shuffle(order_);
      for (Row draw = 0; draw < draws; ++draw) {
        case_share += share_out(order_.data() + draw * controls, controls, of_cases);
      }
    }

    const double each = 1.0 / (static_cast<double>(rounds) * draws);
    for (const Row* row = sets_.begin(set); row != sets_.end(set); ++row) {
      add(set, *row, each * case_share * given_.risk[*row]);
    }
    for (Row i = 0; i < pool_.size(); ++i) add(set, pool_[i], each * shares_[i] * risks_[i]);
  }

  std::vector<double> means;

 private:
  // A systematic sample, in which every eligible row is equally likely.
  void fill_pool(const RiskSet& risk_set, Row size, Row eligible) {
    pool_.resize(size), order_.resize(size), risks_.resize(size), shares_.resize(size);
    if (size == 0) return;
    const Row step = eligible / size, rest = eligible % size, first = random_.below(eligible);
    std::uint64_t rank = first / size, carried = first % size;
    for (Row i = 0; i < size; ++i) {
      pool_[i] = rank, order_[i] = i;
      const bool carry = (carried += rest) >= size;
      rank += step + carry, carried -= carry * size;
    }
    risk_set.to_matched_rows(pool_);
    for (Row i = 0; i < size; ++i) risks_[i] = given_.risk[pool_[i]];
  }

  // Credits the members of one draw with the inverse of their set's total risk, and returns that.
  double share_out(const Row* members, Row count, double of_cases) {
    double total = of_cases;
    for (Row j = 0; j < count; ++j) total += risks_[members[j]];
    const double share = 1 / total;
    for (Row j = 0; j < count; ++j) shares_[members[j]] += share;
    return share;
  }

  void add(Row set, Row row, double weight) {
    const std::size_t width = given_.width;
    double* mean = means.data() + set * width;
    for (std::size_t j = 0; j < width; ++j) mean[j] += weight * given_.values[row * width + j];
  }

  const Sets& sets_;
  const Redraws& given_;
  SubsetSampler random_;
  std::vector<Row> pool_, order_;
  std::vector<double> risks_, shares_;  // By place in the pool.
};

}  // namespace

std::vector<double> expected_means(const FollowUp& follow_up, const Sets& sets,
                                   const Redraws& redraws, Runtime& runtime) {
  require(redraws.controls.size() == sets.count(), "need a number of controls for each set");
  Redrawer redrawer(sets, redraws);
  sweep(follow_up, sets, redrawer, runtime);
  return std::move(redrawer.means);
}

}  // namespace klncc::sampling
