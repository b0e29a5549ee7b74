// Both products keep a total at each node of the risk set's tree, so a row costs O(log n) and a set
// as much as its match.

#include "klncc/sampling/eligibility.hpp"

namespace klncc::sampling {
namespace {

class Product : public Visitor {
 public:
  Product(const double* given, std::size_t results, std::size_t width)
      : result(results * width), given_(given), width_(width) {}

  void start_stratum(const RiskSet& risk_set) override {
    nodes_.assign(risk_set.nodes() * width_, 0.0);
  }

  std::vector<double> result;

 protected:
  void add(double* to, const double* from, int sign = 1) const {
    for (std::size_t j = 0; j < width_; ++j) to[j] += sign * from[j];
  }
  const double* given(std::size_t index) const { return given_ + index * width_; }
  double* sum(std::size_t index) { return result.data() + index * width_; }
  double* total(std::size_t node) { return nodes_.data() + node * width_; }

 private:
  const double* given_;
  const std::size_t width_;
  std::vector<double> nodes_;
};

// A node's total is over its rows that are at risk.
class OverRows : public Product {
 public:
  using Product::Product;

  void move(const RiskSet& risk_set, Row position, int sign) override {
    const double* values = given(risk_set.rows()[position]);
    for (std::size_t node = risk_set.leaf_of(position); node > 0; node /= 2) {
      add(total(node), values, sign);
    }
  }

  void visit(const RiskSet& risk_set, Row set, Row) override {
    risk_set.for_each_matched([&](std::size_t node) { add(sum(set), total(node)); },
                              [&](Row row) { add(sum(set), given(row)); });
  }
};

// A node's total is over the sets so far that matched all of it. A row gets what its ancestors gain
// while it is at risk.
class OverSets : public Product {
 public:
  using Product::Product;

  void move(const RiskSet& risk_set, Row position, int sign) override {
    double* own = sum(risk_set.rows()[position]);
    for (std::size_t node = risk_set.leaf_of(position); node > 0; node /= 2) {
      add(own, total(node), -sign);
    }
  }

  void visit(const RiskSet& risk_set, Row set, Row) override {
    risk_set.for_each_matched([&](std::size_t node) { add(total(node), given(set)); },
                              [&](Row row) { add(sum(row), given(set)); });
  }
};

}  // namespace

std::vector<double> sum_over_rows(const FollowUp& follow_up, const Sets& sets, const double* by_row,
                                  std::size_t width, Runtime& runtime) {
  OverRows product(by_row, sets.count(), width);
  sweep(follow_up, sets, product, runtime);
  return std::move(product.result);
}

std::vector<double> sum_over_sets(const FollowUp& follow_up, const Sets& sets, const double* by_set,
                                  std::size_t width, Runtime& runtime) {
  OverSets product(by_set, follow_up.time.size(), width);
  sweep(follow_up, sets, product, runtime);
  return std::move(product.result);
}

}  // namespace klncc::sampling
