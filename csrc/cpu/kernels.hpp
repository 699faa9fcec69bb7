// The inner loops, of which each instruction set provides one set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace graphbuild {

constexpr int GROUP_ROWS = 2048;
constexpr int PANEL_PAD = 32;     // A multiple of every kernel's panel width.
constexpr int UNIT_PAD = 16;      // Unit rows are padded with zeros to a multiple of this.
constexpr int FINE_PAD = 64;      // And so are fine codes to this.
constexpr int GAP_BATCH = 16;
constexpr int BAND_ROWS = 4;      // Rows with nearly the same candidates are weighed together.
constexpr int DIGIT_BITS = 7;     // The sign and number of one of up to 64 directions.
constexpr int32_t FAR = 1 << 28;  // Above every dot product of codes; fills unused columns.

// Left rows as the filter takes them. A panel holds some columns' codes, four bytes at a time.
struct FilterRow {
  const int8_t* code;
  int32_t start;        // From Kernels::starts.
  int32_t bias;         // A pair passes if its dot product reaches the sum of the two biases.
  uint16_t begin, end;  // The columns to test; begins never fall, and ends never rise.
};

struct Hit {
  uint16_t row, column;
  uint32_t mask;  // Bit c stands for column + c.
};

struct Pair {
  uint16_t row, column;
};

// BLOCK codes side by side, four bytes at a time, with their `squares` and `starts`.
constexpr int BLOCK = 16;
struct Block {
  int8_t* values;
  int32_t *squares, *starts;
};

// A leader's key follows its squared distance and then its number. No code is FURTHEST from another.
constexpr int LEADER_BITS = 14;
constexpr int32_t FURTHEST = (1 << 18) - 1;

// A shortlist is a multiple of 8 ascending keys. A key's high half is its rank, of which lower is
// better. Its low half is a node's position and then a stamp, which tells when it was found.
constexpr int LONGEST_SHORTLIST = 320;
constexpr int32_t STAMPS = 3;
constexpr int64_t LOCKED = int64_t(1) << 31;  // In the first key, while a thread changes the list.
constexpr int64_t NO_ENTRY = INT64_MAX - LOCKED - (int64_t(1) << 32);

// For sparse rows: with c = sum + rest * rests[column] + margin, which bounds a pair's cosine, a column
// passes if l (c times - l less) >= need. Its l is lengths[column], or 1 if there are none.
struct Bound {
  const float *rests, *lengths;
  float rest, margin, times, less, need;
};

struct Found {
  int32_t column;
  float sum;
};

// Numbered as in graphbuild/vectors/stack.py. SAME is a table's own type.
enum class Stored : int { SAME, INT8, UINT8, FLOAT16, BFLOAT16, FLOAT32 };

struct Kernels {
  const char* name;

  // Codes, `width` bytes each. `pick` selects and orders the rows, and may be null.
  void (*pack)(const int8_t* codes, const uint16_t* pick, int n, int width, int8_t* panels);
  void (*squares)(const int8_t* codes, int n, int width, int32_t* out);
  void (*starts)(const int8_t* codes, int n, int width, int32_t* out);
  // Both of those, sooner, for codes that are packed. It writes whole panels.
  void (*measure)(const int8_t* panels, int n, int width, int32_t* squares, int32_t* starts);
  size_t (*filter)(const FilterRow* rows, int n, const int8_t* panels, const int32_t* biases,
                   int width, Hit* hits);
  // Keeps the pairs whose fine codes have a squared distance within their row's limit; returns how many,
  // and writes those distances to `squares`.
  // `cold` says that the codes are unlikely to be in cache.
  int (*refine)(Pair* pairs, int n, const int8_t* rows, const int8_t* columns, int width,
                const int32_t* limits, bool cold, float* squares);
  // out = from - (each column . code); returns the least.
  int32_t (*gaps)(const int8_t* panels, int n, int width, const int8_t* code, int32_t start,
                  const int32_t* from, int32_t* out);
  // The same for GAP_BATCH codes or fewer, at a fraction of the cost. A row of `out` is `stride` long.
  void (*many_gaps)(const int8_t* panels, int n, int width, const int8_t* codes, int count,
                    const int32_t* from, int32_t* out, size_t stride, int32_t* least);
  int (*at_most)(const int32_t* values, int n, int32_t bound, uint16_t* picked);
  // Lists the bits that are set, and returns how many. It writes up to 8 more.
  int (*set_bits)(const uint64_t* words, int count, uint16_t* picked);
  // The nearest column to each row; a tie goes to the lowest.
  void (*nearest)(const int8_t* codes, const int32_t* starts, int n, const int8_t* panels,
                  const int32_t* squares, int columns, int width, int32_t* out);
  // Appends to each column's key the digit that `count` directions give it (see Polytopes).
  void (*digits)(const int8_t* panels, int n, int width, const int8_t* directions,
                 const int32_t* starts, int count, uint32_t* keys);
  // Clears the columns of `mask` whose keys equal `keys` in one of `rounds`. A row has `width` words.
  void (*disown)(uint64_t* mask, int mask_words, const uint32_t* keys,
                 const uint32_t* const* column_keys, int rounds, int key_words, int width);

  // Blocks. `values` needs room for a width that is rounded up to FINE_PAD.
  void (*pack_block)(const int8_t* const* codes, int width, Block block);
  // Writes a row of squared distances for each of a's codes, and if `mirror` is set, there for b's.
  void (*block_distances)(Block a, Block b, int width, int32_t* out, int32_t* mirror, size_t stride);
  // Sorts leaders, numbered from `number`, into `nearest`: `fan` rows with a key for each code.
  void (*block_leaders)(Block leaders, int number, Block codes, int width, int fan, int32_t* nearest);
  // Adds to a shortlist the members that rank high enough, other than `own`. Any thread may.
  // No rank is negative. `ranks` and `members` are read up to a multiple of 64.
  void (*offer)(const int32_t* ranks, const uint32_t* members, int n, uint32_t own, int64_t* list, int size);

  // out = row / |row| - centre in float64, and the square of its length. A zero row stays zero.
  double (*centred_unit)(const void* row, int dim, int item_bytes, const double* centre, double* out);
  // Scales a point, pulls it into the set on which 16-bit arithmetic is exact, and rounds it.
  // Returns the square of the rounding error. The pull never moves two points apart.
  double (*quantise)(const double* point, int width, double scale, int8_t* code);
  // Scales a point, clips each value to 63 and rounds it. Returns the square of the rounding error.
  double (*fine_code)(const double* point, int dim, double scale, int8_t* code);

  // Rows as given: float32 or float64, by `item_bytes`.
  void (*unit)(const void* row, int dim, int item_bytes, float* out);
  double (*cosine)(const void* a, const void* b, int dim, int item_bytes);
  double (*product)(const void* a, const void* b, int dim, int item_bytes);
  double (*squared_distance)(const void* a, const void* b, int dim, int item_bytes);
  // A pair's drop, |a - columns[picked[i]]|^2 / 2. For unit rows it is 1 less their cosine.
  void (*weigh)(const float* a, const float* const* columns, const uint16_t* picked, int n,
                int padded_dim, float* weights);
  // The same for BAND_ROWS rows, and sooner. Row r's drop goes to [BAND_ROWS * picked[i] + r].
  void (*weigh_band)(const float* const* rows, const float* const* columns, const uint16_t* picked, int n,
                     int padded_dim, float* weights);
  // The most roundings that lie between a difference in `weigh` and the finished sum.
  int (*roundings)(int padded_dim);

  // Lists the columns that pass, and sets all sums to minus zero. It reads up to a multiple of 64.
  int (*within_bound)(float* sums, int n, const Bound&, Found* found);

  // From stored values to float32 or float64, and from float32 back. `narrow` says whether no bit was lost.
  void (*widen)(Stored, const uint8_t* in, size_t count, int item_bytes, void* out);
  bool (*narrow)(Stored, const float* in, size_t count, uint8_t* out);
};

// What this processor can run, fastest first; ends with null.
const Kernels* const* available_kernels();

extern const Kernels portable_kernels, avx2_kernels, avx512bw_kernels, avx512_kernels, neon_kernels;
size_t amx_filter(const FilterRow*, int, const int8_t*, const int32_t*, int, Hit*);

}  // namespace graphbuild
