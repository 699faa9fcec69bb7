// The products of TILE left codes with TILE right codes, on the tensor cores, by a whole block.
// Codes of any width pass through shared memory in steps of up to STEP bytes, and each step is
// copied while an earlier one is multiplied.
#pragma once
#include "block.cuh"

constexpr int TILE = 128;  // Also the threads of a block.
constexpr int STEP = 128;
constexpr int ANY_WIDTH = 2048;
constexpr int STAGES = __CUDA_ARCH__ >= 800 ? 2 : 1;  // Steps of right codes that are held at once.

// One step of a tile's codes is a slot. A row's units are swizzled, so that a column of them spans
// all banks. As a slot begins at a multiple of 1,024, flipping bits of an address gives another unit.
constexpr int SLOT = TILE * STEP;
struct alignas(16) Unit { int values[4]; };

DEVICE unsigned unit_at(unsigned row, unsigned unit) { return row * STEP + 16 * (unit ^ row % 8); }

// Shared memory has STAGES slots of right codes, and then room for twice each stage's terms. The slots
// of left codes follow, as many as the launch has room for, and at least STAGES.
constexpr int TERM_BYTES = 8 * TILE, TERMS = STAGES * SLOT, LEFTS = TERMS + STAGES * TERM_BYTES;

// A warp has 32 left rows, against four parts of 32 right rows each. In lane 4g + t, `at(part, k, c)`
// belongs to left row 8k + g of the warp and to right row 8t + c of the part.
struct Sums {
  int each[2][64];
  DEVICE int& at(int part, int k, int c) { return each[k / 2][16 * part + c / 2 * 4 + k % 2 * 2 + c % 2]; }
};

// The rows of the tile that lie in row p of a left and a right slot, which gives the order above.
DEVICE int left_row(int p) { return p / 16 % 4 * 32 + p / 64 * 16 + p % 16; }
DEVICE int right_row(int p) { return p / 32 * 32 + p / 2 % 4 * 8 + p / 8 % 4 * 2 + p % 2; }

// The tile's row that `Sums::at` numbers k in this lane.
DEVICE int own_row(int k) { return threadIdx.x / 32 * 32 + 8 * k + lane() / 4; }

// Sets or, with `add`, raises the sums by the products of one step.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool ALWAYS_ADDS = false;
DEVICE unsigned left_lane() { return 0; }
DEVICE unsigned right_lane() { return 0; }

template <int BYTES>
DEVICE void multiply(Sums& sums, Address left, Address right, bool add) {
  begin_products();
#pragma unroll
  for (int at = 0; at < BYTES; at += 32) {
    wgmma_m64n128k32(sums.each[0], left, at, right, at, add || at);
    wgmma_m64n128k32(sums.each[1], left, 64 * STEP + at, right, at, add || at);
  }
  await_products(sums.each);
}
#else
DEVICE void publish_copies() {}

DEVICE void multiply_16x8(int* c, const int (&a)[4], int b0, int b1) {
#if __CUDA_ARCH__ >= 800
  mma_m16n8k32(c[0], c[1], c[2], c[3], a[0], a[1], a[2], a[3], b0, b1);
#else
  mma_m8n8k16(c[0], c[1], a[0], b0), mma_m8n8k16(c[2], c[3], a[1], b0);
  mma_m8n8k16(c[0], c[1], a[2], b1), mma_m8n8k16(c[2], c[3], a[3], b1);
#endif
}

// Here the sums must have been set. Each lane gives its own places in the slots.
constexpr bool ALWAYS_ADDS = true;
DEVICE unsigned left_lane() { return pinned(unit_at(threadIdx.x / 32 * 16 + lane() % 16, lane() / 16)); }
DEVICE unsigned right_lane() { return pinned(unit_at(lane() / 16 * 8 + lane() % 8, lane() / 8 % 2)); }

template <int BYTES>
DEVICE void multiply(Sums& sums, Address left, Address right, bool) {
#pragma unroll
  for (int at = 0; at < BYTES; at += 32) {
    int a[2][4], b[4];
#pragma unroll
    for (int h = 0; h < 2; ++h) load_matrices(a[h], (left ^ at) + 64 * h * STEP);
#pragma unroll
    for (int j = 0; j < TILE / 8; j += 2) {
      load_matrices(b, (right ^ at) + 8 * j * STEP);
#pragma unroll
      for (int i = 0; i < 4; ++i) multiply_16x8(&sums.each[i % 2][4 * (j + i / 2)], a[i % 2], b[i / 2 * 2], b[i / 2 * 2 + 1]);
    }
  }
}
#endif

// Copies BYTES of each code to a slot. A team of lanes takes one row at a time.
template <int BYTES>
struct Copier {
  static constexpr int UNITS = BYTES / 16, TEAMS = 32 / UNITS;
  const unsigned width, own = 16 * (lane() % UNITS);
  const unsigned first = pinned(unit_at(threadIdx.x / 32 * 32 + lane() / UNITS, lane() % UNITS));

  // The row of the slot whose position this thread gives.
  static DEVICE int row() { return threadIdx.x / 32 * 32 + lane() % UNITS * TEAMS + lane() / UNITS; }

  // Where this lane reads the first code's first step.
  DEVICE const char* source(const Piece* codes) const {
    return reinterpret_cast<const char*>(pinned(reinterpret_cast<u64>(codes) + (own < width ? own : 0)));
  }

  // Starts on the bytes from `offset` on, and gives zeros past the width.
  DEVICE void start(Address slot, const char* source, unsigned position, unsigned offset) const {
    bool wanted = offset + own < width;
    const Unit* units = reinterpret_cast<const Unit*>(source + (wanted ? offset : 0));
    position *= width / 16;  // A block of codes has under 2^32 units.
#pragma unroll
    for (int n = 0; n < UNITS; ++n) {
      int down = n * TEAMS % 8, skipped = n * TEAMS - down;  // The swizzle repeats every 8 rows.
      const Unit* from = units + __shfl_sync(ALL_LANES, position, n, UNITS);
      start_copy(((slot + first) ^ down * (STEP + 16)) + skipped * STEP, from, wanted);
    }
  }
};

// A number for each right row of a tile. If the sums began with them, they read as zeros.
struct Terms {
  const Unit* units;
  bool added;

  // Those of the rows that `Sums::at` numbers 0 to 7 in this lane.
  DEVICE void load(int (&terms)[8], int part) const {
    Unit low = {}, high = {};
    if (!added) low = units[8 * part + 2 * (lane() % 4)], high = units[8 * part + 2 * (lane() % 4) + 1];
#pragma unroll
    for (int c = 0; c < 4; ++c) terms[c] = low.values[c], terms[4 + c] = high.values[c];
  }
};

// For sums to begin with, each term lies twice, as the tensor cores' registers take them.
DEVICE unsigned twice_at(int row) { return 16 * (row / 32 * 16 + row % 8 / 2 * 4 + row / 8 % 4) + row % 2 * 4; }

DEVICE void begin_with_terms(Sums& sums, Address own) {
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    Unit unit = *shared_at<const Unit>(own + 64 * i);
#pragma unroll
    for (int j = 0; j < 8; ++j) sums.each[j / 4][4 * i + j % 4] = unit.values[j % 4];
  }
}

// One side's codes, and `position(r)` among them of its row r, which may be past its last row.
template <class Position>
struct Side {
  const Piece* codes;
  Position position;
};

template <class Position>
DEVICE Side<Position> side(const Piece* codes, Position position) { return {codes, position}; }

// Multiplies one tile of left rows with the right rows from `begin` to `end`, and calls
// `visit(first right row, sums, terms)` for each tile. No code is wider than WIDEST. With MAY_ADD,
// the terms are in the sums already where that costs nothing.
template <int WIDEST, bool MAY_ADD = false, class Left, class Right, class Visit>
DEVICE void for_each_tile(Side<Left> left, Side<Right> right, const int* terms, int width, int begin, int end,
                          Visit visit) {
  constexpr int BYTES = WIDEST < STEP ? WIDEST : STEP;
  constexpr bool ADDS = MAY_ADD && ALWAYS_ADDS;
  const Address shared = shared_address(shared_memory());
  const int steps = WIDEST <= STEP ? 1 : (width + STEP - 1) / STEP;
  // If there is a slot for every step of the left codes, they are copied only once.
  const bool kept = WIDEST <= STEP || LEFTS + steps * SLOT <= shared_bytes();

  const Copier<BYTES> copier{unsigned(width)};
  const char *left_codes = copier.source(left.codes), *right_codes = copier.source(right.codes);
  const int own = pinned(right_row(copier.row())), row = left.position(left_row(copier.row()));
  const Address own_term = pinned(shared + TERMS + (ADDS ? twice_at(own) : 4 * own));
  int column = right.position(begin + own), later = right.position(begin + TILE + own);
  struct { int edge, step; } next = {begin, 0};
  auto copy_next = [&](int stage, bool with_left) {
    if (next.edge < end) {
      copier.start(shared + stage * SLOT, right_codes, column, next.step * STEP);
      if (with_left) copier.start(shared + LEFTS + (kept ? next.step : stage) * SLOT, left_codes, row, next.step * STEP);
      if (next.step == (ADDS ? 0 : steps - 1))
#pragma unroll
        for (int twin = 0; twin <= 8 * ADDS; twin += 8) start_copy(own_term + stage * TERM_BYTES + twin, terms + column, true);
      if (++next.step == steps) {
        next.step = 0, next.edge += TILE;
        column = later, later = right.position(next.edge + TILE + own);
      }
    }
    end_batch();
  };

  if (STAGES > 1) copy_next(0, true);
  const Address lefts = shared + LEFTS + left_lane(), rights = shared + right_lane();
  const Address first_terms = ADDS ? pinned(shared + TERMS + 16 * (lane() % 4)) : 0;
  int stage = STAGES - 1;
  Sums sums;
#pragma unroll 1
  for (int edge = begin; edge < end; edge += TILE) {
    if (ALWAYS_ADDS && !ADDS) sums = {};
    int step = 0;
#pragma unroll 1
    do {
      const int last = stage;
      stage = STAGES - 1 - last;
      await_copies<0>(), publish_copies();
      __syncthreads();  // This step has arrived, and no warp still reads the one before it.
      copy_next(last, (STAGES == 1 || WIDEST > STEP) && (!kept || next.edge == begin));
      if (STAGES == 1) __syncthreads();
      if (ADDS && step == 0) begin_with_terms(sums, first_terms + stage * TERM_BYTES);
      multiply<BYTES>(sums, lefts + (kept ? step : stage) * SLOT, rights + stage * SLOT, step > 0);
    } while (++step < steps);
    visit(edge, sums, Terms{shared_at<const Unit>(shared + TERMS + stage * TERM_BYTES), ADDS});
  }
}

// The side whose rows are `count` consecutive codes. Rows past the end repeat the last one.
DEVICE auto run_of(const Piece* codes, int count) {
  return side(codes, [=](int r) { return least(r, count - 1); });
}
