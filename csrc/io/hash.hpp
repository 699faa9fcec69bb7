// 64-bit hashes of IDs and rows. Their values are part of the graph format, so no library's hash
// can stand in: they make the manifest's input_digest and fingerprints.bin, which later runs check.
#pragma once

#include <limits>
#include <type_traits>

#include "io/bytes.hpp"

namespace graphbuild::io {

inline auto multiply(uint64_t a, uint64_t b) {
  return __extension__ static_cast<unsigned __int128>(a) * b;
}

inline uint64_t fold(uint64_t a, uint64_t b) {
  const auto product = multiply(a, b);
  return uint64_t(product) ^ uint64_t(product >> 64);
}

template <uint64_t kOdd = 0x9E3779B97F4A7C15>
uint64_t hash_bytes(Bytes bytes) {
  // Four lanes, since each step waits for its multiplication. The rest is padded with zeros.
  uint64_t lanes[4] = {0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D0,
                       0x082EFA98EC4E6C89};
  auto absorb = [&](const char* at) {
    for (int i = 0; i < 4; ++i) lanes[i] = fold(lanes[i] ^ load<uint64_t>(at + 8 * i), kOdd);
  };
  uint64_t hash = fold(bytes.size() + 1, kOdd);
  for (; bytes.size() >= 32; bytes.remove_prefix(32)) absorb(bytes.data());
  if (!bytes.empty()) {
    char padded[32] = {};
    bytes.copy(padded, bytes.size());
    absorb(padded);
  }
  for (uint64_t lane : lanes) hash = fold(hash ^ lane, kOdd);
  return hash;
}

// The two low bits are clear, for SeenHashes.
inline uint64_t hash_id(Bytes id) { return hash_bytes(id) << 2; }

// A node's term of the input digest. The terms are summed, so any task can add any nodes.
inline uint64_t hash_node(uint64_t node, uint64_t id_hash, uint64_t row_hash) {
  const uint64_t words[4] = {node, id_hash, row_hash, 0};
  return hash_bytes(Bytes(reinterpret_cast<const char*>(words), sizeof words));
}

// Two row hashes are reserved, so that one pass also finds these rows.
constexpr uint64_t kZeroRow = 0, kNotFiniteRow = 1;

template <class Float>
uint64_t hash_row(const void* row, size_t count) {
  using Word = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
  constexpr int kFractionBits = std::numeric_limits<Float>::digits - 1;
  constexpr Word kSign = Word(1) << (8 * sizeof(Word) - 1);
  const char* at = static_cast<const char*>(row);
  Word any = 0, carries = 0;  // Adding 1 to an exponent of all ones carries into the sign bit.
  for (size_t i = 0; i < count; ++i) {
    const Word size = load<Word>(at + i * sizeof(Word)) & ~kSign;
    any |= size;
    carries |= size + (Word(1) << kFractionBits);
  }
  if (carries & kSign) return kNotFiniteRow;
  if (!any) return kZeroRow;
  const uint64_t hash = hash_bytes(Bytes(at, count * sizeof(Word)));
  return hash > kNotFiniteRow ? hash : hash + 2;
}

inline uint64_t hash_row(const float* row, size_t count, std::vector<float>&) {
  return hash_row<float>(row, count);
}

// A row that float32 holds is hashed as float32, so the type of its batch makes no difference.
inline Bytes narrowest(const float* row, size_t count, std::vector<float>&) {
  return Bytes(reinterpret_cast<const char*>(row), count * sizeof(float));
}

inline Bytes narrowest(const double* row, size_t count, std::vector<float>& narrow) {
  narrow.resize(count);
  for (size_t i = 0; i < count; ++i)
    if ((narrow[i] = float(row[i])) != row[i])
      return Bytes(reinterpret_cast<const char*>(row), count * sizeof(double));
  return narrowest(narrow.data(), count, narrow);
}

inline uint64_t hash_row(const double* row, size_t count, std::vector<float>& narrow) {
  const Bytes bytes = narrowest(row, count, narrow);
  return bytes.size() == count * sizeof(float) ? hash_row<float>(bytes.data(), count)
                                               : hash_row<double>(bytes.data(), count);
}

// Every value goes through both halves. Graphs store these: after a change here, an update would
// take every row for changed.
inline void fingerprint(Bytes row, uint64_t* halves) {
  halves[0] = hash_bytes(row), halves[1] = hash_bytes<0xD6E8FEB86659FD93>(row);
}

}  // namespace graphbuild::io
