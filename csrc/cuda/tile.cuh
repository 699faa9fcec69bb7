// The products of TILE left codes with TILE right codes, on the tensor cores, by a whole block.
// Codes of any width pass through shared memory in steps of up to STEP bytes, and each step is
// copied while an earlier one is multiplied.
#pragma once
#include "block.cuh"

constexpr int TILE = 128;  // Also the threads of a block.
constexpr int STEP = 128;
constexpr int ANY_WIDTH = 2048;
constexpr int STAGES = __CUDA_ARCH__ >= 800 ? 2 : 1;  // Steps of right codes that are held at once.

// One step of a tile's codes. A row's units are swizzled, so that a column of them spans all banks.
constexpr int ROW_UNITS = STEP / 16;
struct alignas(16) Unit { int values[4]; };
struct alignas(1024) Slot { Unit units[TILE * ROW_UNITS]; };

template <class S>
DEVICE auto* unit_at(S& slot, unsigned row, unsigned unit) { return slot.units + (row * ROW_UNITS + (unit ^ row % 8)); }

// The slots of left codes follow, as many as the launch has room for, and at least STAGES.
struct Shared {
  Slot right[STAGES];
  Unit terms[STAGES][TILE / 4];
};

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
template <int BYTES>
DEVICE void multiply(Sums& sums, const Slot& left, const Slot& right, bool add) {
  begin_products();
#pragma unroll
  for (int at = 0; at < BYTES; at += 32) {
    wgmma_m64n128k32(sums.each[0], &left, at, &right, at, add || at);
    wgmma_m64n128k32(sums.each[1], &left, 64 * STEP + at, &right, at, add || at);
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

template <int BYTES>
DEVICE void multiply(Sums& sums, const Slot& left, const Slot& right, bool add) {
  if (!add) sums = {};
#pragma unroll
  for (int unit = 0; unit < BYTES / 16; unit += 2) {
    int a[2][4], b[4];
#pragma unroll
    for (int h = 0; h < 2; ++h)
      load_matrices(a[h], unit_at(left, threadIdx.x / 32 * 16 + lane() % 16, unit + lane() / 16) + 64 * h * ROW_UNITS);
#pragma unroll
    for (int j = 0; j < TILE / 8; j += 2) {
      load_matrices(b, unit_at(right, lane() / 16 * 8 + lane() % 8, unit + lane() / 8 % 2) + 8 * j * ROW_UNITS);
#pragma unroll
      for (int i = 0; i < 4; ++i) multiply_16x8(&sums.each[i % 2][4 * (j + i / 2)], a[i % 2], b[i / 2 * 2], b[i / 2 * 2 + 1]);
    }
  }
}
#endif

// Starts to copy BYTES of each code, from `offset` on, and zeros past its `width`. Thread p gives
// the position of the code for row p of the slot.
template <int BYTES>
DEVICE void copy_step(Slot& slot, const Piece* codes, unsigned width, unsigned position, unsigned offset) {
  constexpr int UNITS = BYTES / 16, ROWS = 32 / UNITS;
  int unit = lane() % UNITS;
  offset += 16 * unit;
  const char* first = reinterpret_cast<const char*>(codes) + (offset < width ? offset : 0);
#pragma unroll
  for (int n = 0; n < UNITS; ++n) {
    int row = n * ROWS + lane() / UNITS, skipped = n * ROWS / 8 * 8;  // The swizzle repeats every 8 rows.
    const char* from = first + u64(__shfl_sync(ALL_LANES, position, row)) * width;
    Unit* to = unit_at(slot, threadIdx.x / 32 * 32 + row - skipped, unit) + skipped * ROW_UNITS;
    start_copy(to, reinterpret_cast<const Unit*>(from), offset < width);
  }
}

// A number for each right row of a tile.
struct Terms {
  const Unit* units;

  // Those of the rows that `Sums::at` numbers 0 to 7 in this lane.
  DEVICE void load(int (&terms)[8], int part) const {
    Unit low = units[8 * part + 2 * (lane() % 4)], high = units[8 * part + 2 * (lane() % 4) + 1];
#pragma unroll
    for (int c = 0; c < 4; ++c) terms[c] = low.values[c], terms[4 + c] = high.values[c];
  }
};

// One side's codes, and `position(r)` among them of its row r, which may be past its last row.
template <class Position>
struct Side {
  const Piece* codes;
  Position position;
};

template <class Position>
DEVICE Side<Position> side(const Piece* codes, Position position) { return {codes, position}; }

// Multiplies one tile of left rows with the right rows from `begin` to `end`, and calls
// `visit(first right row, sums, terms)` for each tile. No code is wider than WIDEST.
template <int WIDEST, class Left, class Right, class Visit>
DEVICE void for_each_tile(Side<Left> left, Side<Right> right, const int* terms, int width, int begin, int end,
                          Visit visit) {
  Shared& shared = *static_cast<Shared*>(shared_memory());
  Slot* lefts = reinterpret_cast<Slot*>(&shared + 1);
  constexpr int BYTES = WIDEST < STEP ? WIDEST : STEP;
  const int steps = WIDEST <= STEP ? 1 : (width + STEP - 1) / STEP, own = right_row(threadIdx.x);
  // If there is a slot for every step of the left codes, they are copied only once.
  const bool kept = WIDEST <= STEP || sizeof(Shared) + steps * sizeof(Slot) <= shared_bytes();

  struct { int edge, step, stage; } next = {begin, 0, 0};
  const int row = left.position(left_row(threadIdx.x));
  int column = right.position(begin + own), later = right.position(begin + TILE + own);
  auto copy_next = [&] {
    if (next.edge < end) {
      copy_step<BYTES>(shared.right[next.stage], right.codes, width, column, next.step * STEP);
      if (!kept || next.edge == begin)
        copy_step<BYTES>(lefts[kept ? next.step : next.stage], left.codes, width, row, next.step * STEP);
      if (++next.step == steps) {
        start_copy(shared.terms[next.stage]->values + own, terms + column, true);
        next.step = 0, next.edge += TILE;
        column = later, later = right.position(next.edge + TILE + own);
      }
    }
    next.stage = next.stage == STAGES - 1 ? 0 : next.stage + 1;
    end_batch();
  };

#pragma unroll
  for (int ahead = 1; ahead < STAGES; ++ahead) copy_next();
  int stage = STAGES - 1;
  Sums sums;
#pragma unroll 1
  for (int edge = begin; edge < end; edge += TILE) {
    int step = 0;
#pragma unroll 1
    do {
      stage = stage == STAGES - 1 ? 0 : stage + 1;
      await_copies<(STAGES > 1 ? STAGES - 2 : 0)>(), publish_copies();
      __syncthreads();  // This step has arrived, and no warp still reads the one before it.
      copy_next();
      if (STAGES == 1) __syncthreads();
      multiply<BYTES>(sums, lefts[kept ? step : stage], shared.right[stage], step > 0);
    } while (++step < steps);
    visit(edge, sums, Terms{shared.terms[stage]});
  }
}

// The side whose rows are `count` consecutive codes. Rows past the end repeat the last one.
DEVICE auto run_of(const Piece* codes, int count) {
  return side(codes, [=](int r) { return least(r, count - 1); });
}
