// What the kernels know of a metric. graphbuild/metrics defines each; a higher score is better.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels.hpp"

namespace graphbuild {

constexpr double TIE = 1e-12;

struct Metric {
  enum Kind : int64_t { COSINE, EUCLIDEAN, DOT } kind = COSINE;
  double unit = 1;  // The distance that points have as 1, or the length of the longest row.
  double absolute = 1e-6, relative = 0;
  double usual = 1;  // The length of the longest row that is no outlier.

  // How far a float32 weight may lie from the float64 score.
  double error(double weight) const { return absolute + relative * std::abs(weight); }

  // A score that a pair with this weight reaches, by float64 and by any other weight of it.
  double surely(double weight) const { return weight - 3 * error(weight); }

  // The lowest float64 score that may count as reaching the threshold.
  double least(double threshold) const { return threshold - TIE * (kind == COSINE ? 1 : kind == DOT ? unit * unit : -threshold); }

  double score(const Kernels& kernels, const void* a, const void* b, int dim, int item_bytes) const {
    if (kind == COSINE) return kernels.cosine(a, b, dim, item_bytes);
    if (kind == DOT) return kernels.product(a, b, dim, item_bytes);
    return -std::sqrt(kernels.squared_distance(a, b, dim, item_bytes));
  }

  // The greatest distance from a row's point to that of a usual row with which it scores at least `bar`.
  // `length` gives the row's length.
  template <class Length>
  double radius(double bar, Length length) const {
    if (kind == EUCLIDEAN) return std::max(0.0, -bar) / unit;
    if (kind == DOT) bar = bar > 0 ? bar / (usual * std::max(length(), 1e-100)) - TIE : -1;
    return std::sqrt(std::max(0.0, 2 - 2 * bar));
  }
};

}  // namespace graphbuild
