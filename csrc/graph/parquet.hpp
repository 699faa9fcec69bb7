// A Parquet file of the three required columns src, dst and weight, one row group at a time.
// It uses only encodings that every common reader decodes: deltas for the ends, plain weights.
// The numbers of fields and enums are those of parquet.thrift.
#pragma once

#include <string_view>
#include <vector>

#include "graph/delta.hpp"
#include "graph/thrift.hpp"

namespace graphbuild::graph {

constexpr size_t kPageValues = size_t(1) << 16;

// The same source, and so the same bytes, compiled once more for wider vectors.
#if defined(__x86_64__)
#define GRAPHBUILD_WIDE __attribute__((target("avx2,bmi2")))
inline bool has_wide() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"); }
#else
#define GRAPHBUILD_WIDE
inline bool has_wide() { return false; }
#endif

template <typename T>
GRAPHBUILD_WIDE uint8_t* put_deltas_wide(const T* values, size_t count, uint8_t* out) {
  return put_deltas(values, count, out);
}

template <typename Node>
class ParquetEncoder {
 public:
  explicit ParquetEncoder(bool portable) : wide_(!portable && has_wide()) {}

  static constexpr size_t row_group_bound(size_t count) {
    const size_t pages = (count + kPageValues - 1) / kPageValues;
    return kMagic.size() + pages * (3 * kHeaderRoom + 2 * kDeltaSlack) + count * (2 * sizeof(Node) + 4);
  }

  // The next bytes of the file, for at least one edge. Returns how many there are.
  size_t put_row_group(const Node* src, const Node* dst, const float* weight, size_t count,
                       uint8_t* const start) {
    uint8_t* out = size_ ? start : std::copy(kMagic.begin(), kMagic.end(), start);
    Group group{count, size_ + (out - start), {}};
    out = put_column(src, count, group.chunks[0], out);
    out = put_column(dst, count, group.chunks[1], out);
    out = put_column(weight, count, group.chunks[2], out);
    groups_.push_back(group);
    size_ += out - start;
    return out - start;
  }

  // The last bytes of the file.
  std::vector<uint8_t> footer(std::string_view created_by) const {
    size_t rows = 0;
    for (const Group& group : groups_) rows += group.rows;
    Thrift file;
    file.i32(1, 2).list(2, Thrift::kStruct, 4).begin(0).text(4, "schema").i32(5, 3).end();
    for (const Column& column : kColumns)
      file.begin(0).i32(1, column.type).i32(3, kRequired).text(4, column.name).end();
    file.i64(3, rows).list(4, Thrift::kStruct, groups_.size());
    for (const Group& group : groups_) describe(group, file);
    std::vector<uint8_t>& bytes = file.text(6, created_by).end().bytes;

    uint8_t length[4];
    bytes.insert(bytes.end(), length, put(length, bytes.size(), 4));
    bytes.insert(bytes.end(), kMagic.begin(), kMagic.end());
    if (!size_) bytes.insert(bytes.begin(), kMagic.begin(), kMagic.end());
    return bytes;
  }

 private:
  static constexpr std::string_view kMagic = "PAR1";
  static constexpr size_t kHeaderRoom = 32, kUsualHeader = 23;
  static constexpr int kInt32 = 1, kInt64 = 2, kFloat = 4, kRequired = 0, kDataPage = 0;
  static constexpr int kPlain = 0, kRle = 3, kDelta = 5, kUncompressed = 0;

  struct Column {
    std::string_view name;
    int type;
  };
  struct Chunk {
    size_t bytes;  // With the pages' headers.
    bool plain, delta;  // The encodings of its pages.
  };
  struct Group {
    size_t rows, offset;
    Chunk chunks[3];
  };

  static constexpr int kNode = sizeof(Node) == 4 ? kInt32 : kInt64;
  static constexpr Column kColumns[] = {{"src", kNode}, {"dst", kNode}, {"weight", kFloat}};

  template <typename T>
  uint8_t* put_column(const T* values, size_t total, Chunk& chunk, uint8_t* out) {
    // A header comes before its page but holds the page's size. So the page goes after room for
    // the last header, and is moved if this one's length differs.
    size_t room = kUsualHeader;
    for (size_t first = 0; first < total; first += kPageValues) {
      const size_t count = std::min(kPageValues, total - first);
      uint8_t *const page = out + room, *end = nullptr;
      if constexpr (std::is_integral_v<T>)
        end = wide_ ? put_deltas_wide(values + first, count, page) : put_deltas(values + first, count, page);
      const size_t size = end ? end - page : count * sizeof(T);
      if (!end) std::memcpy(page, values + first, size);
      (end ? chunk.delta : chunk.plain) = true;
      Thrift header;
      header.i32(1, kDataPage).i32(2, size).i32(3, size).begin(5);
      header.i32(1, count).i32(2, end ? kDelta : kPlain).i32(3, kRle).i32(4, kRle).end().end();
      if (room != header.bytes.size()) std::memmove(out + header.bytes.size(), page, size);
      room = header.bytes.size();
      out = std::copy(header.bytes.begin(), header.bytes.end(), out) + size;
      chunk.bytes += room + size;
    }
    return out;
  }

  static void describe(const Group& group, Thrift& file) {
    size_t offset = group.offset;
    file.begin(0).list(1, Thrift::kStruct, 3);
    for (size_t c = 0; c < 3; ++c) {
      const auto& [column, chunk] = std::pair(kColumns[c], group.chunks[c]);
      file.begin(0).i64(2, 0).begin(3).i32(1, column.type);
      file.list(2, Thrift::kI32, 1 + chunk.plain + chunk.delta).i32(0, kRle);
      if (chunk.plain) file.i32(0, kPlain);
      if (chunk.delta) file.i32(0, kDelta);
      file.list(3, Thrift::kText, 1).text(0, column.name).i32(4, kUncompressed).i64(5, group.rows);
      file.i64(6, chunk.bytes).i64(7, chunk.bytes).i64(9, offset).end().end();
      offset += chunk.bytes;
    }
    file.i64(2, offset - group.offset).i64(3, group.rows);
    file.i64(5, group.offset).i64(6, offset - group.offset).end();
  }

  const bool wide_;
  std::vector<Group> groups_;
  size_t size_ = 0;
};

}  // namespace graphbuild::graph
