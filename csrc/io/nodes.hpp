// nodes.parquet, as row groups that any thread or worker encodes alone, and a footer for them.
//
// Arrow writes a file from one thread. Here nothing is compressed, so a group's place is known
// before it is encoded. The numbers of fields and enums are those of parquet.thrift.
#pragma once

#include <array>

#include "graph/thrift.hpp"
#include "io/wire.hpp"

namespace graphbuild::io {

enum IdKind { kIntegerIds, kTextIds, kBinaryIds };

// The rows, the offset in the file, and the bytes of each column.
using NodeGroup = std::array<uint64_t, 5>;

class NodesEncoder {
 public:
  NodesEncoder(IdKind ids, bool wide, bool sided) : integer_ids_(ids == kIntegerIds) {
    columns_.push_back({"node", wide ? kInt64 : kInt32, kDelta});
    columns_.push_back(
        {"id", integer_ids_ ? kInt64 : kBytes, kPlain, ids == kTextIds ? kUtf8 : -1});
    if (sided) columns_.push_back({"side", kInt32, kDelta, kInt8});
  }

  size_t bound(size_t rows, size_t id_bytes) const {
    return columns_.size() * 64 + 2 * 5 * (rows / kBlock) + id_bytes + !integer_ids_ * 4 * rows;
  }

  // `ids` has at least one string; an integer is its eight bytes.
  template <class Strings>
  Buffer row_group(int64_t first, const Strings& ids, int side, uint64_t at,
                   NodeGroup& group) const {
    const size_t rows = ids.size(), lengths = integer_ids_ ? 0 : 4 * rows;
    group = {rows, at};
    Buffer out;
    out.reserve(bound(rows, ids.bytes().size()));
    group[2] = put_series(out, first, 1, rows);

    put_header(out, rows, kPlain, lengths + ids.bytes().size());
    if (integer_ids_) append(out, ids.bytes());
    for (size_t i = 0; !integer_ids_ && i < rows; ++i) {
      append_value(out, uint32_t(ids[i].size()));
      append(out, ids[i]);
    }
    group[3] = out.size() - group[2];
    if (columns_.size() > 2) group[4] = put_series(out, side, 0, rows);
    return out;
  }

  Buffer footer(const std::vector<NodeGroup>& groups, Bytes created_by) const {
    uint64_t rows = 0;
    for (const NodeGroup& group : groups) rows += group[0];
    Thrift file;
    file.i32(1, 2).list(2, Thrift::kStruct, 1 + columns_.size());
    file.begin(0).text(4, "schema").i32(5, columns_.size()).end();
    for (const Column& column : columns_) {
      file.begin(0).i32(1, column.type).i32(3, kRequired).text(4, column.name);
      if (column.meaning >= 0) file.i32(6, column.meaning);
      file.end();
    }
    file.i64(3, rows).list(4, Thrift::kStruct, groups.size());
    for (const NodeGroup& group : groups) describe(group, file);
    file.text(6, created_by).end();

    Buffer out(file.bytes.begin(), file.bytes.end());
    append_value(out, uint32_t(out.size()));
    append(out, "PAR1");
    return out;
  }

 private:
  using Thrift = graph::Thrift;
  static constexpr int kInt32 = 1, kInt64 = 2, kBytes = 6, kUtf8 = 0, kInt8 = 15, kRequired = 0;
  static constexpr int kDataPage = 0, kPlain = 0, kRle = 3, kDelta = 5, kUncompressed = 0;
  static constexpr size_t kBlock = 128;

  struct Column {
    Bytes name;
    int type, encoding, meaning = -1;
  };

  static void put_header(Buffer& out, size_t rows, int encoding, size_t bytes) {
    Thrift header;
    header.i32(1, kDataPage).i32(2, bytes).i32(3, bytes).begin(5);
    header.i32(1, rows).i32(2, encoding).i32(3, kRle).i32(4, kRle).end().end();
    out.insert(out.end(), header.bytes.begin(), header.bytes.end());
  }

  // first, first + step, ... as deltas: each block is its least delta and four widths of 0 bits.
  static size_t put_series(Buffer& out, uint64_t first, uint64_t step, size_t rows) {
    Buffer page;
    for (uint64_t number : {uint64_t(kBlock), uint64_t(4), uint64_t(rows), 2 * first})
      append_varint(page, number);
    for (size_t done = 1; done < rows; done += kBlock) {
      append_varint(page, 2 * step);
      append_value(page, uint32_t(0));
    }
    const size_t before = out.size();
    put_header(out, rows, kDelta, page.size());
    append(out, view(page));
    return out.size() - before;
  }

  void describe(const NodeGroup& group, Thrift& file) const {
    uint64_t at = group[1];
    file.begin(0).list(1, Thrift::kStruct, columns_.size());
    for (size_t c = 0; c < columns_.size(); at += group[2 + c++]) {
      const Column& column = columns_[c];
      file.begin(0).i64(2, 0).begin(3).i32(1, column.type);
      file.list(2, Thrift::kI32, 2).i32(0, kRle).i32(0, column.encoding);
      file.list(3, Thrift::kText, 1).text(0, column.name).i32(4, kUncompressed).i64(5, group[0]);
      file.i64(6, group[2 + c]).i64(7, group[2 + c]).i64(9, at).end().end();
    }
    file.i64(2, at - group[1]).i64(3, group[0]).i64(5, group[1]).i64(6, at - group[1]).end();
  }

  const bool integer_ids_;
  std::vector<Column> columns_;
};

}  // namespace graphbuild::io
