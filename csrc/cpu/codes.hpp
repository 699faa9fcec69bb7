// What the index and the planner ask of codes.
#pragma once

#include <vector>

#include "tiles.hpp"

namespace graphbuild {

inline void add_code(const int8_t* __restrict code, int width, int32_t* __restrict sum) {
  for (int at = 0; at < width; ++at) sum[at] += code[at];
}

// The nearest of at most 16,384 centroids to each code.
void nearest_centroids(const Kernels&, const int8_t* codes, size_t n, const int8_t* centroids,
                       int count, int width, int32_t* cells);

// The least code . (A - B), where A is the centroid `own`, for each centroid B; FAR if there is no code.
void margins(const Kernels&, const int8_t* codes, size_t n, const int8_t* centroids, int count, int own, int width,
             int32_t* least);

// Cross-polytope keys, round after round. A round's directions form `blocks` of these sizes.
void polytope_keys(const Kernels&, const int8_t* codes, size_t n, int width, const int8_t* directions,
                   int rounds, const std::vector<int>& blocks, uint32_t* keys);

// For each position of the left groups, the rows of its first right group that pass the filter.
void crowding(const Kernels&, const Tiles&, int32_t* counts);

}  // namespace graphbuild
