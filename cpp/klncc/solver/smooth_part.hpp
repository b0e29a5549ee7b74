// The objective less its group elastic net: its value, gradient and curvature, on the θ scale.
#pragma once

#include "klncc/solver/problem.hpp"
#include "klncc/study/pass.hpp"

namespace klncc {

// Products in single precision guide the search, and never certify a result.
enum class Precision { kSingle, kDouble };

struct Request {
  LaneMask lanes;  // The others' results mean nothing.
  Precision precision;
  // The gradient is coarse beyond the support, which must then lead the wanted coefficients. This
  // needs screens().
  bool screened = false;
  bool spread = false;  // This and screening need double precision.
};

// A point in each lane. Its arrays have an entry for every coefficient.
struct Iterate {
  Lanes theta, gradient;
  Lane value;        // the whole smooth part
  Lane loss;         // the same without the linear terms
  Lane target_loss;  // the first block's, unweighted
  Lane spread;       // the widest range of lp in a block, if it was asked for
  // A coarse gradient is wrong by at most this times its coefficient's largest_stored().
  Lane coarseness;

  explicit Iterate(Index size) : theta(size), gradient(size) {}

  // Copies `lanes` of the values, of θ on `support`, and of the gradient on `wanted`.
  void take(const Iterate& other, LaneMask lanes, const Indices& support, const Indices& wanted);
};

// ∇²A of every block at one point.
using BlockCurvatures = std::vector<std::unique_ptr<Curvature>>;

class SmoothPart {
 public:
  SmoothPart(const Problem& problem, Runtime& runtime);

  // Sets each lane's weight for each linear term.
  void set_linear_weights(Lanes weights) { linear_weights_ = std::move(weights); }

  // The linear terms' contribution to the gradient, at given weights or at the lanes' own.
  template <class Weights>
  typename Weights::value_type linear_slope(Index j, const Weights& weights) const {
    typename Weights::value_type slope = 0;
    for (Index e = 0; e < length(weights); ++e)
      slope += weights[e] * (-problem_.linear_terms[e][j] * unit_[j]);
    return slope;
  }
  Lane linear_slope(Index j) const { return linear_slope(j, linear_weights_); }

  // Fills in the values, and the gradient of `wanted`. θ is zero except on `support`.
  void evaluate(Iterate& at, const Indices& support, const Indices& wanted, Request request);
  void evaluate_origin(Iterate& at);
  // The largest entry of the gradient at zero, with a floor for when there is none.
  // `data_only` leaves out the blocks that are priors, whose weight may dwarf the rest.
  Lane gradient_scale(bool data_only) const;

  BlockCurvatures curvatures(const Lanes& theta, const Indices& support, int lane,
                             Precision precision);
  // With all linear predictors at zero, offsets too, no row's information is lost to rounding.
  BlockCurvatures flat_curvatures();
  // Adds H[outputs, inputs] · coef to the sums of each product, whose lists are of coefficients.
  void hessian_times(const BlockCurvatures& curvatures, const std::vector<Product>& products,
                     Precision precision);

  Index size() const { return problem_.size(); }
  bool has_linear_terms() const { return !linear_weights_.empty(); }
  bool self_penalised() const { return problem_.self_penalised(); }
  // The only block, or null if there are several.
  const Block* lone_block() const {
    return problem_.blocks.size() == 1 ? problem_.blocks.data() : nullptr;
  }
  bool sparse() const { return lone_block() && lone_block()->study.matrix().sparse(); }
  bool screens();
  bool centred() const { return centred_; }        // whether all the data's matrices are
  double unit(Index j) const { return unit_[j]; }  // β_j at θ_j = 1
  Index rows() const { return rows_; }
  Index contrasts() const { return contrasts_; }  // no fewer than the rank of the Hessian
  double weighted_events() const { return weighted_events_; }  // the scale of changes in the value
  double saturated_loss() const;
  double magnitude() const { return weighted_events_ + std::abs(origin_loss_); }
  // The order of magnitude of H's diagonal.
  double typical_curvature(Index j) const { return typical_curvature_[j]; }
  // The most that a unit change of θ_j moves a linear predictor.
  double largest_value(Index j) const { return largest_value_[j]; }
  // The same among the rows that a lone block's matrix stores, which may be more than it uses.
  double largest_stored(Index j) const;
  // The range over which a whole step, with an entry for each listed coefficient, moves them.
  double movement(const Lanes& step, const Indices& support, int lane);
  double entries(const Indices& coefficients) const;
  Runtime& runtime() const { return runtime_; }

 private:
  // An iterate's arrays have an entry for every coefficient; a direction's, for those listed.
  enum class Operand { kIterate, kDirection };
  // Where an operand keeps the i-th of the listed coefficients.
  static Index entry(Operand operand, const Indices& listed, Index i) {
    return operand == Operand::kIterate ? listed[i] : i;
  }

  void evaluate_leading(Iterate& at, const Indices& support, const Indices& wanted, Request request,
                        int lanes);
  const Matrix& matrix(Index block, Precision precision);
  Indices columns_in_use(Index block, const Indices& coefficients, const Lane* values,
                         Operand operand, Lane* coef) const;
  template <class Visit>
  void for_each_predictor(const Indices& support, const Lanes& values, Operand operand, int lane,
                          Precision precision, Visit visit);
  template <class Function>
  void pass(Index block, const std::vector<Product>& products, Operand operand, Precision precision,
            const Function& function);

  const Problem& problem_;
  Runtime& runtime_;
  Lanes linear_weights_;
  Doubles unit_, origin_gradient_, data_gradient_, typical_curvature_, largest_value_, entries_;
  double origin_loss_ = 0, origin_target_loss_ = 0, weighted_events_ = 0, gradient_floor_ = 0;
  Index rows_ = 0, contrasts_ = 0;
  bool centred_ = true;

  std::vector<std::unique_ptr<Matrix>> approximations_;

  Buffer<Lane> by_column_;
};

}  // namespace klncc
