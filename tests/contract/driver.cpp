// Runs one join, or some meetings, with kernels that this processor lacks: cross-compiled, or through SIMDe.
// The job comes on stdin as foreign.py writes it, and (src, dst, weight) or the shortlists leave on stdout.
#include <fcntl.h>

#include <cstdio>
#include <deque>
#include <vector>

#include "join.hpp"
#include "meetings.hpp"

using namespace graphbuild;

template <class T>
T value() {
  T out;
  if (std::fread(&out, sizeof out, 1, stdin) != 1) std::exit(2);
  return out;
}

template <class T>
const T* array() {
  static std::deque<std::vector<char>> kept;
  const int64_t size = value<int64_t>();
  if (size < 0) return nullptr;
  std::vector<char>& bytes = kept.emplace_back(size + 1);
  if (std::fread(bytes.data(), 1, size, stdin) != size_t(size)) std::exit(2);
  return reinterpret_cast<const T*>(bytes.data());
}

Table table() {
  const char* path = array<char>();
  if (!path) return {};
  return {nullptr, open(path, O_RDONLY), value<int64_t>(), value<int64_t>(), value<int64_t>()};
}

Groups groups() {
  return {array<int64_t>(), array<int64_t>(), array<int32_t>(), value<int64_t>(), table(), table(), table()};
}

void meet() {
  const size_t count = value<size_t>(), tiles = value<size_t>();
  const Members all{array<int8_t>(), const_cast<int64_t*>(array<int64_t>()), value<int>(), value<int>(), array<int32_t>(),
                    array<float>(),  value<float>(), value<int>(), value<int>(), value<uint32_t>()};
  const int leaf = value<int>(), fan = value<int>();
  const uint32_t* members = array<uint32_t>();
  std::make_unique<Meetings>(KERNELS, all, leaf, fan)->run(members, array<int64_t>(), tiles);
  std::fwrite(all.lists, sizeof(int64_t), count * all.size, stdout);
}

int main() {
  if (value<bool>()) return meet(), 0;
  const Tiles tiles{table(),          table(),          groups(),         groups(),
                    array<int64_t>(), array<int64_t>(), value<int64_t>(), value<bool>(),    value<bool>(),
                    value<double>(),  value<int32_t>(), value<size_t>(),  value<Rounding>(),
                    array<int8_t>(),  value<int64_t>(), value<int64_t>(), value<bool>(),
                    table(),          value<int32_t>(), value<int32_t>(), table(),
                    table(),          value<int32_t>(), value<Rounding>(), value<Metric>(),
                    array<float>(),   value<size_t>(),  array<uint8_t>(), array<uint8_t>(),
                    table(),          value<bool>(),    value<bool>()};
  const auto join = std::make_unique<Join>(KERNELS);
  join->start(tiles);
  const size_t capacity = 2 * Scorer::STRIP_PAIRS;
  const std::unique_ptr<int32_t[]> src(new int32_t[capacity]), dst(new int32_t[capacity]);
  const std::unique_ptr<float[]> weight(new float[capacity]);
  for (Join::State state = Join::FULL; state != Join::ENDED;) {
    EdgeBuffer out{src.get(), dst.get(), weight.get(), capacity, 0, false};
    state = join->advance(out);
    for (size_t i = 0; i < out.count; ++i) {
      const struct { int32_t src, dst; float weight; } edge{src[i], dst[i], weight[i]};
      std::fwrite(&edge, sizeof edge, 1, stdout);
    }
  }
}
