// Every design has −ℓ = A(lp) − ξ·lp, with a convex A. A likelihood sees only linear predictors.
#pragma once

#include <stdexcept>

#include "klncc/base/lanes.hpp"
#include "klncc/base/runtime.hpp"
#include "klncc/simd/elementary.hpp"

namespace klncc {

// Lets `function` change a copy of the rows in double precision, and takes the result back.
template <class Function>
void in_double(RowFloats rows, Runtime& runtime, Function function) {
  const Index count = rows.rows * rows.width;
  const Scratch<double> wide(runtime, count);
  convert(rows.data, count, wide.data());
  function(RowValues{wide.data(), rows.rows, rows.width, rows.first});
  convert(wide.data(), count, rows.data);
}

// Curvature::apply() in three steps, for a curvature that ties all the rows together through a few
// sums, so that the rows can come a run at a time. Gather every run into `nodes`, which has lanes
// for nodes() sums and starts at zero; couple them; and finish each run.
class CurvatureSteps {
 public:
  virtual Index nodes() const = 0;
  virtual void gather(RowValues values, double* nodes) const = 0;
  virtual void couple(double* nodes, int lanes) const = 0;
  virtual void finish(RowValues values, const double* nodes) const = 0;

  // Some have a quicker, one-sided form: a triangular U whose symmetric part is ∇²A. This applies
  // it to every run, from the last to the first, and needs only what `carried` keeps between them.
  struct Carried {
    Lane sum, saved;
    Index saved_node = -1;
  };
  virtual bool one_sided() const { return false; }
  virtual void apply_one_side(RowValues /*values*/, Carried& /*carried*/) const {}

 protected:
  ~CurvatureSteps() = default;

  // All three steps, for all the curvature's own rows, wherever they lie in the study.
  void apply_in_steps(RowValues values, Runtime& runtime) const {
    values.first = 0;
    const Scratch<double> sums(runtime, nodes() * values.width);
    std::fill_n(sums.data(), nodes() * values.width, 0.0);
    gather(values, sums.data());
    couple(sums.data(), values.width);
    finish(values, sums.data());
  }
};

// A row's part in v'∇²A v, when that can be summed from each group's last row to its first:
//
//     sum += weight · v,   form += diagonal · v² − sum · (own · sum + with_saved · saved)
//
// `sum` and `saved` start at zero in each group, and a row whose `own` is not zero then saves the
// sum.
struct RunningTerm {
  double diagonal = 0, weight = 0, own = 0, with_saved = 0;
};

// ∇²A at one linear predictor, as an operator. It refers to the likelihood that made it.
class Curvature {
 public:
  virtual ~Curvature() = default;
  // Replaces each lane v by ∇²A v.
  virtual void apply(RowValues values, Runtime& runtime) const = 0;
  // The same in single precision, and whether that is any quicker than converting the rows.
  virtual void apply_to_floats(RowFloats values, Runtime& runtime) const {
    in_double(values, runtime, [&](RowValues wide) { apply(wide, runtime); });
  }
  virtual bool takes_floats() const { return false; }
  // Replaces each lane v by ∇³A[v, v], which is the gradient of v'∇²A v in lp.
  virtual void differentiate(RowValues values, Runtime& runtime) const = 0;
  // Writes a diagonal matrix that is no smaller than ∇²A, and returns whether it knows one. If it
  // does, ∇²A also maps a constant to zero.
  virtual bool diagonal_bound(double* /*diagonal*/) const { return false; }
  // Fills in a term for each row, and returns whether it has that form.
  virtual bool running_terms(RunningTerm* /*terms*/) const { return false; }
  // Null if it has no such form.
  virtual const CurvatureSteps* steps() const { return nullptr; }
};

// A function like Likelihood::evaluate().
using Evaluator = std::function<Lane(RowValues, Runtime&)>;

class Likelihood {
 public:
  virtual ~Likelihood() = default;

  // Returns −ℓ for each lane of `lp`, and replaces the lane by the gradient ∇A − ξ.
  virtual Lane evaluate(RowValues lp, Runtime& runtime) const = 0;

  // The same in single precision, and whether that is any quicker than converting the rows.
  virtual Lane evaluate_floats(RowFloats lp, Runtime& runtime) const {
    Lane loss;
    in_double(lp, runtime, [&](RowValues wide) { loss = evaluate(wide, runtime); });
    return loss;
  }
  virtual bool takes_floats() const { return false; }

  virtual std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const = 0;

  // −ℓ of a perfect fit, from which a deviance is measured.
  virtual double saturated_loss() const { return 0; }

  // evaluate() for 16 lanes that each have only some of the rows: those where `present` is 1, and
  // not 0. The result refers to the likelihood and to `present`.
  virtual Evaluator on_rows(RowValues /*present*/) const {
    throw std::invalid_argument("this likelihood cannot leave out rows");
  }

  // A likelihood may add a penalty of its own to −ℓ, as Firth's does. That keeps the optimum finite
  // but need not be convex, and curvature() leaves it out. These give the likelihood without it
  // (null if there is no such penalty), and the penalty alone.
  virtual std::shared_ptr<const Likelihood> unpenalised() const { return nullptr; }
  virtual double penalty(const double* /*lp*/, Runtime&) const { return 0; }
};

// Matched sets in consecutive rows. Each has at least one case and one control.
struct MatchedSets {
  Indices start{0};           // one more entry than there are sets
  Doubles weight;             // by set
  std::vector<char> is_case;  // by row

  Index count() const { return length(weight); }
};

// One case in each set: A = Σ weight · log Σ exp(lp). With an empty `is_case`, the rows are the
// controls alone, and each case's lp is zero. That form serves only for evaluating, and for
// applying the curvature.
std::shared_ptr<Likelihood> single_case_likelihood(MatchedSets sets);

// Any number d of cases: A = Σ weight · log e_d(exp(lp)), with e_d the elementary symmetric
// polynomial.
std::shared_ptr<Likelihood> exact_likelihood(MatchedSets sets);

// ½ Σ lp². With an offset of −Rβ̃, the rows of R give a quadratic prior centred on β̃.
std::shared_ptr<Likelihood> gaussian_likelihood();

// Adds slopes · lp to −ℓ, which moves the response from ξ to ξ − slopes.
std::shared_ptr<const Likelihood> add_linear_term(std::shared_ptr<const Likelihood> plain,
                                                  Doubles slopes);

// Likelihoods of consecutive ranges of rows. Rows with a null likelihood carry no information. The
// result, and its curvature, can also be applied to any run of whole parts.
struct Part {
  Index rows;
  std::shared_ptr<const Likelihood> likelihood;
};
std::shared_ptr<const Likelihood> concatenate(const std::vector<Part>& parts);

}  // namespace klncc
