#include "klncc/likelihood/likelihood.hpp"

namespace klncc {
namespace {

class WithLinearTerm : public Likelihood {
 public:
  WithLinearTerm(std::shared_ptr<const Likelihood> plain, Doubles slopes)
      : plain_(std::move(plain)), slopes_(std::move(slopes)) {}

  Lane evaluate(RowValues lp, Runtime& runtime) const override {
    const double* slope = slopes_.data() + lp.first;
    return with_width(lp.width, [&](auto width) {
      Lane term;
      for (Index i = 0; i < lp.rows; ++i) {
        for (int lane = 0; lane < width; ++lane) term[lane] += slope[i] * lp.data[i * width + lane];
      }
      const Lane loss = plain_->evaluate(lp, runtime);
      for (Index i = 0; i < lp.rows; ++i) {
        for (int lane = 0; lane < width; ++lane) lp.data[i * width + lane] += slope[i];
      }
      return loss + term;
    });
  }

  double saturated_loss() const override { return plain_->saturated_loss(); }

  std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const override {
    return plain_->curvature(lp, runtime);
  }

 private:
  std::shared_ptr<const Likelihood> plain_;
  Doubles slopes_;
};

}  // namespace

std::shared_ptr<const Likelihood> add_linear_term(std::shared_ptr<const Likelihood> plain,
                                                  Doubles slopes) {
  return std::make_shared<WithLinearTerm>(std::move(plain), std::move(slopes));
}

}  // namespace klncc
