#include "klncc/likelihood/likelihood.hpp"

namespace klncc {
namespace {

struct Identity : Curvature {
  void apply(RowValues, Runtime&) const override {}
  void differentiate(RowValues values, Runtime&) const override { values.clear(); }
};

struct Gaussian : Likelihood {
  Lane evaluate(RowValues lp, Runtime&) const override {
    Lane squares;
    for (Index i = 0; i < lp.rows; ++i) {
      for (int lane = 0; lane < lp.width; ++lane) squares[lane] += lp[i][lane] * lp[i][lane];
    }
    return squares * 0.5;
  }
  std::unique_ptr<Curvature> curvature(const double*, Runtime&) const override {
    return std::make_unique<Identity>();
  }
};

}  // namespace

std::shared_ptr<Likelihood> gaussian_likelihood() { return std::make_shared<Gaussian>(); }

}  // namespace klncc
