// Making codes, and what the planner asks of them.
#pragma once

#include <vector>

#include "tiles.hpp"

namespace graphbuild {

// out = row / |row| - centre in float64, and the square of its length. A zero row stays zero.
template <class T>
double centred_unit(const T* row, int dim, const double* centre, double* out);

// Pulls a point into the set on which 16-bit arithmetic is exact, and rounds it to `code`.
// Returns the square of the rounding error. The pull never moves two points apart.
double quantise(double* point, int width, int8_t* code);

// The nearest of at most 16,384 centroids to each code.
void nearest_centroids(const Kernels&, const int8_t* codes, size_t n, const int8_t* centroids,
                       int count, int width, int32_t* cells);

// Cross-polytope keys, `rounds` for each code. A round's directions form `blocks` of these sizes.
void polytope_keys(const Kernels&, const int8_t* codes, size_t n, int width, const int8_t* directions,
                   int rounds, const std::vector<int>& blocks, uint32_t* keys);

// For each position of the left groups, the rows of its first right group that pass the filter.
void crowding(const Kernels&, const Tiles&, int32_t* counts);

}  // namespace graphbuild
