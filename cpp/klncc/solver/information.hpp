// One study's information matrix, H = X'∇²A X, over some of its columns.
#pragma once

#include "klncc/base/cholesky.hpp"
#include "klncc/solver/smooth_part.hpp"

namespace klncc {

// At the linear predictor `lp` (in RowOrder).
Doubles information(const Study& study, const double* lp, const Indices& columns, Runtime& runtime);

// The same as L L'. It refers to the study, the list and the runtime.
class FactoredInformation {
 public:
  FactoredInformation(const Study& study, const double* lp, const Indices& columns,
                      Runtime& runtime);

  // If so, nothing else may be asked.
  bool singular() const { return singular_; }
  const Cholesky& cholesky() const { return cholesky_; }
  const Curvature& curvature() const { return *curvature_[0]; }

  // Column k of L'⁻¹. The columns of Z = X L'⁻¹ are "whitened": their information is the identity.
  Doubles whitening(Index k) const;
  // Calls visit(z) with up to 16 columns of Z at a time. Spare lanes are zero.
  void for_whitened_columns(const std::function<void(RowValues)>& visit) const;

 private:
  const Study& study_;
  const Indices& columns_;
  Runtime& runtime_;
  BlockCurvatures curvature_;
  Cholesky cholesky_;
  bool singular_;
};

}  // namespace klncc
