// Connected components by union-find. A parent is never above its child, so the root of a
// component is its lowest node whatever order the edges come in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace graphbuild::exports {

inline int32_t find_root(int32_t* parent, int32_t node) {
  while (parent[node] != node) {
    parent[node] = parent[parent[node]];
    node = parent[node];
  }
  return node;
}

inline void unite(int32_t* parent, const int32_t* src, const int32_t* dst, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (parent[src[i]] == parent[dst[i]]) continue;
    const int32_t a = find_root(parent, src[i]), b = find_root(parent, dst[i]);
    parent[std::max(a, b)] = std::min(a, b);
  }
}

// The same, but it leaves apart two components that would have more than `most` nodes together.
// So the order of the edges counts. `sizes` starts as ones.
inline void unite_small(int32_t* parent, int32_t* sizes, int32_t most, const int32_t* src, const int32_t* dst, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (i + 16 < count) __builtin_prefetch(parent + src[i + 16]), __builtin_prefetch(parent + dst[i + 16]);
    if (parent[src[i]] == parent[dst[i]]) continue;
    const int32_t a = find_root(parent, src[i]), b = find_root(parent, dst[i]);
    if (a != b && sizes[a] + sizes[b] <= most) parent[std::max(a, b)] = std::min(a, b), sizes[std::min(a, b)] = sizes[a] + sizes[b];
  }
}

// Points every node at its root, and counts each root's nodes into the zeroed `sizes`.
inline void flatten(int32_t* parent, int32_t* sizes, size_t nodes) {
  for (size_t node = 0; node < nodes; ++node) {
    parent[node] = parent[parent[node]];
    ++sizes[parent[node]];
  }
}

}  // namespace graphbuild::exports
