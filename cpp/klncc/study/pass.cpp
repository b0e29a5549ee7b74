#include "klncc/study/pass.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {

namespace {

// The products' columns, ready for use.
struct Prepared {
  std::vector<std::unique_ptr<Columns>> inputs, outputs;
  double work = 0;

  Prepared(const Study& study, const Matrix& matrix, const std::vector<Product>& products,
           Runtime& runtime) {
    for (const Product& product : products) {
      inputs.push_back(matrix.select(product.inputs, runtime));
      outputs.push_back(product.screener
                            ? product.screener->screen(product.outputs, product.exact, runtime)
                            : matrix.select(product.outputs, runtime));
      work += (inputs.back()->entries() + outputs.back()->entries() + 50.0 * study.rows()) *
              std::max(product.width(), 8);
    }
  }
};

// With more rows than this, their lanes leave the cache between two steps.
constexpr Index kCachedRows = 20'000;
constexpr Index kWidestSquare = 128, kWidestCachedSquare = 48;  // columns
constexpr Index kRun = 1024;  // rows, which are enough for the processor to foresee their reads

// A large cohort's risk sets tie all its rows together. But the inputs of a Gram matrix are so few
// that it is quicker to multiply them twice, a run at a time, than to keep their lanes.
void pass_twice(const Study& study, const Columns& inputs, const CurvatureSteps& steps,
                const Columns& outputs, const Product& product, Runtime& runtime) {
  const Scratch<double> nodes(runtime, steps.nodes() * product.width()),
      lanes(runtime, kRun * product.width());
  const auto multiplied = [&](Index first) {
    const RowValues values =
        product.rows(lanes.data(), first, std::min(kRun, study.rows() - first));
    inputs.multiply(product.coef, values, runtime);
    return values;
  };
  std::fill_n(nodes.data(), steps.nodes() * product.width(), 0.0);
  std::fill_n(product.sums, product.outputs.size(), Lane());
  for (Index first = 0; first < study.rows(); first += kRun)
    steps.gather(multiplied(first), nodes.data());
  steps.couple(nodes.data(), product.width());
  for (Index first = 0; first < study.rows(); first += kRun) {
    const RowValues values = multiplied(first);
    steps.finish(values, nodes.data());
    outputs.correlate(values, product.sums, runtime);
  }
}

// The products take each run in turn, while it is in the cache.
void pass_one_side(const Study& study, const Matrix& matrix, const CurvatureSteps& steps,
                   const std::vector<Product>& products, Runtime& runtime) {
  const Prepared columns(study, matrix, products, runtime);
  // Each share reads the whole matrix, so there are no more of them than threads.
  const Index count = length(products), shares = std::min<Index>(count, runtime.threads());
  runtime.share_out(shares, columns.work, [&](Index first_share, Index last_share, Runtime& own) {
    const Index begin = count * first_share / shares, end = count * last_share / shares;
    const Scratch<double> lanes(own, kRun * kLanes);
    std::vector<CurvatureSteps::Carried> carried(end - begin);
    for (Index k = begin; k < end; ++k)
      std::fill_n(products[k].sums, products[k].outputs.size(), Lane());
    for (Index first = (study.rows() - 1) / kRun * kRun; first >= 0; first -= kRun) {
      // The last is the widest, so it has the most to do while the run comes from memory.
      for (Index k = end - 1; k >= begin; --k) {
        const RowValues values =
            products[k].rows(lanes.data(), first, std::min(kRun, study.rows() - first));
        columns.inputs[k]->multiply(products[k].coef, values, own);
        steps.apply_one_side(values, carried[k - begin]);
        columns.outputs[k]->correlate(values, products[k].sums, own);
      }
    }
  });
}

bool has_one_side(const Study& study, const Curvature& curvature) {
  return curvature.steps() && curvature.steps()->one_sided() && study.matrix().divisible();
}

}  // namespace

// One side saves a pass over the rows and the sums at the nodes, but needs the whole square.
bool repays_whole_square(const Study& study, const Curvature& curvature, Index columns) {
  return has_one_side(study, curvature) &&
         columns <= (study.rows() > kCachedRows ? kWidestSquare : kWidestCachedSquare);
}

void pass_over_rows(const Study& study, const Matrix& matrix, const std::vector<Product>& products,
                    const Curvature& curvature, Runtime& runtime) {
  const CurvatureSteps* steps = curvature.steps();
  if (!products.empty() && products[0].symmetrised && has_one_side(study, curvature))
    return pass_one_side(study, matrix, *steps, products, runtime);
  const auto few_inputs = [](const Product& product) { return length(product.inputs) <= kLanes; };
  if (!steps || !matrix.divisible() || study.rows() <= kCachedRows ||
      !std::all_of(products.begin(), products.end(), few_inputs)) {
    const auto apply = [&](Index, RowValues values, Runtime& own) { curvature.apply(values, own); };
    const auto roughly = [&](Index, RowFloats values, Runtime& own) {
      curvature.apply_to_floats(values, own);
    };
    return &matrix != &study.matrix() && curvature.takes_floats()
               ? pass_over_rows<float>(study, matrix, products, roughly, runtime)
               : pass_over_rows<double>(study, matrix, products, apply, runtime);
  }
  const Prepared columns(study, matrix, products, runtime);
  const Index count = length(products);
  runtime.share_out(count, columns.work, [&](Index begin, Index end, Runtime& own) {
    for (Index k = count - end; k < count - begin; ++k)
      pass_twice(study, *columns.inputs[k], *steps, *columns.outputs[k], products[k], own);
  });
}

template <class T>
void pass_over_rows(const Study& study, const Matrix& matrix, const std::vector<Product>& products,
                    const RowFunction<T>& function, Runtime& runtime) {
  if (products.empty()) return;
  const Prepared columns(study, matrix, products, runtime);
  Indices first_sum{0};
  for (const Product& product : products)
    first_sum.push_back(first_sum.back() + length(product.outputs));
  // Short segments are shared out in bands, each with its own sums, so that their order does not
  // depend on the threads. Otherwise the products are shared out, unless each thread would need
  // many rows of lanes. What is left is for the steps to share out their own work.
  const Indices& cuts = study.segment_starts();
  const Index segments = length(cuts) - 1, count = length(products);
  Index longest = 0;
  for (Index s = 0; s < segments; ++s) longest = std::max(longest, cuts[s + 1] - cuts[s]);
  const Index bands = longest * (kMostThreads - 1) < study.rows() ? kMostThreads : 1;
  const Index tasks = bands > 1 ? bands : longest <= kCachedRows ? count : 1;
  const Scratch<Lane> partial(runtime, (bands - 1) * first_sum.back());
  const auto sums_of = [&](Index band, Index k) {
    return band == 0 ? products[k].sums
                     : partial.data() + (band - 1) * first_sum.back() + first_sum[k];
  };
  const auto run = [&](Index band, Index first, Index last, Runtime& own) {
    for (Index k = first; k < last; ++k)
      std::fill_n(sums_of(band, k), products[k].outputs.size(), Lane());
    for (Index s = segments * band / bands; s < segments * (band + 1) / bands; ++s) {
      for (Index k = first; k < last; ++k) {
        const Index rows = cuts[s + 1] - cuts[s];
        const Scratch<T> lanes(own, rows * products[k].width());
        const RowsOf<T> values = products[k].rows(lanes.data(), cuts[s], rows);
        columns.inputs[k]->multiply(products[k].coef, values, own);
        function(s, values, own);
        columns.outputs[k]->correlate(values, sums_of(band, k), own);
      }
    }
  };
  runtime.share_out(tasks, columns.work, [&](Index begin, Index end, Runtime& own) {
    // A Gram matrix's longest products come last, and threads finish together if those start first.
    if (bands == 1) return run(0, count - count * end / tasks, count - count * begin / tasks, own);
    for (Index band = begin; band < end; ++band) run(band, 0, count, own);
  });
  vectorised([&] {
    for (Index band = 1; band < bands; ++band) {
      for (Index k = 0; k < count; ++k) {
        for (Index j = 0; j < length(products[k].outputs); ++j)
          products[k].sums[j] += sums_of(band, k)[j];
      }
    }
  });
}
template void pass_over_rows(const Study&, const Matrix&, const std::vector<Product>&,
                             const RowFunction<float>&, Runtime&);
template void pass_over_rows(const Study&, const Matrix&, const std::vector<Product>&,
                             const RowFunction<double>&, Runtime&);

}  // namespace klncc
