// Turns a stream of TFRecord bytes, cut anywhere, into batches of IDs and embeddings.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "io/embedding.hpp"
#include "io/tfrecord.hpp"

namespace graphbuild::io {

// The numbers are those of graphbuild.sources.records.faults.Fault.
enum Fault : uint8_t {
  kSound,
  kNoEmbedding,
  kNoId,
  kNotOneId,
  kFloatId,
  kRawBytes,
  kMatrix,
  kTooManyValues,
  kNotAnExample,
  kBadChecksum,
  kBadHeader,
  kRecordTooLarge,
  kCutShort,
};

// Consecutive records whose IDs are of one kind. A faulty record has no values and a blank ID.
struct Batch {
  std::vector<uint8_t> faults;
  std::vector<int64_t> lengths;
  Values values;
  Kind id_kind = kNoKind;
  bool numbered = false;  // The records have no IDs.
  std::vector<int64_t> id_numbers;
  std::vector<int64_t> id_offsets = {0};
  Buffer id_bytes;
  // For the first record with each fault: the names of its features, or a number.
  std::map<uint8_t, std::vector<std::string>> details;
};

struct IdSink {
  Kind kind = kNoKind;
  uint64_t count = 0;
  Bytes string = {};
  int64_t number = 0;

  void restart(Kind next) { kind = next, count = 0; }
  void bytes(Bytes value) { string = value, ++count; }
  void floats(Bytes packed) { count += packed.size() / 4; }
  void integer(int64_t value) { number = value, ++count; }
};

// What a record may be, besides an ID and a typed vector.
struct Leniency {
  uint64_t raw_type = 0, raw_size = 1;  // Of raw bytes: TensorFlow's type, and its size.
  bool no_id = false;
};

class Decoder {
 public:
  Decoder(std::string id_name, std::string embedding_name, Leniency allowed = {})
      : id_name_(std::move(id_name)),
        embedding_name_(std::move(embedding_name)),
        allowed_(allowed) {}

  // About this many bytes will come before the next `take`.
  void expect(size_t bytes) { expected_bytes_ = bytes; }

  void feed(Bytes chunk) {
    // Only the record that spans the cut is copied: first its header, then the rest.
    while (!pending_.empty() && !chunk.empty()) {
      const bool whole_header = pending_.size() >= kHeaderBytes;
      const size_t size =
          whole_header ? load<uint64_t>(pending_.data()) + kFrameBytes : kHeaderBytes;
      const Bytes part = chunk.substr(0, lost_ ? chunk.size() : size - pending_.size());
      pending_.reserve(size);  // Growing by doubling would hold a large record twice.
      append(pending_, part);
      chunk.remove_prefix(part.size());
      pending_.erase(pending_.begin(), pending_.end() - add_records(view(pending_)).size());
    }
    if (!chunk.empty()) append(pending_, add_records(chunk));
  }

  // The stream ends here.
  void finish() {
    if (!pending_.empty() && !lost_) add_fault(kCutShort, pending_.size());
    pending_.clear();
    lost_ = false;
  }

  // Flattened, so that the nested visitors keep their cursors in registers.
  [[gnu::flatten]] void add_example(Bytes example) {
    std::optional<Bytes> id_entry, embedding_entry;
    const bool sound = each_feature(example, [&](Bytes name, Bytes entry) {
      if (name == id_name_) id_entry = entry;
      if (name == embedding_name_) embedding_entry = entry;
    });
    IdSink id;
    if (!sound || (id_entry && !read_values(*id_entry, id))) return add_fault(kNotAnExample);
    if (!embedding_entry) return add_missing(kNoEmbedding, example);
    if (!id_entry && !allowed_.no_id) return add_missing(kNoId, example);
    if (!id_entry) id.kind = kInt64List, id.count = 1;
    if (id.kind == kFloatList) return add_fault(kFloatId);
    if (id.count != 1) return add_fault(kNotOneId, id.count);

    const bool alike = batch().id_kind == id.kind && batch().numbered == !id_entry;
    if (batch().id_kind != kNoKind && !alike) batches_.emplace_back();
    Batch& out = batch();
    out.id_kind = id.kind, out.numbered = !id_entry;
    if (expected_bytes_)
      out.values.data.reserve(std::exchange(expected_bytes_, 0) + example.size());
    EmbeddingSink embedding{out.values};
    if (const Fault fault = read_embedding(*embedding_entry, embedding)) {
      out.values.truncate(embedding.start);
      return add_fault(fault, embedding.count);
    }
    if (id.kind == kBytesList) append(out.id_bytes, id.string);
    add_row(kSound, embedding.count, id.number);
  }

  std::vector<Batch> take() { return std::exchange(batches_, {}); }

 private:
  // Returns the bytes after the last whole record.
  Bytes add_records(Bytes rest) {
    while (rest.size() >= kHeaderBytes) {
      const uint64_t size = load<uint64_t>(rest.data());
      if (!is_usable_header(rest.data())) {
        // One fault for the damaged stretch, then a search for the next header, byte by byte.
        if (!std::exchange(lost_, true))
          add_fault(is_header(rest.data()) ? kRecordTooLarge : kBadHeader, size);
        rest.remove_prefix(1);
        continue;
      }
      lost_ = false;
      if (rest.size() < size + kFrameBytes) break;
      const char* data = rest.data() + kHeaderBytes;
      checksum_holds(data, size) ? add_example(Bytes(data, size)) : add_fault(kBadChecksum);
      rest.remove_prefix(size + kFrameBytes);
    }
    return rest;
  }

  Fault read_embedding(Bytes entry, EmbeddingSink& sink) const {
    if (!read_values(entry, sink)) return kNotAnExample;
    if (sink.kind == kBytesList && sink.count) {
      Tensor tensor;
      if (sink.count > 1) return kRawBytes;
      if (!tensor.parse(sink.string) || !tensor.add_to(sink.values)) {
        tensor = {allowed_.raw_type, sink.string.size() / allowed_.raw_size, 0, sink.string};
        if (!tensor.add_to(sink.values)) return kRawBytes;
      }
      sink.count = tensor.count;
      if (tensor.long_axes > 1) return kMatrix;
    }
    return sink.count > kMaxDimension ? kTooManyValues : kSound;
  }

  [[gnu::noinline]] void add_missing(Fault fault, Bytes example) {
    if (auto [found, first] = batch().details.try_emplace(fault); first)
      each_feature(example, [&names = found->second](Bytes name, Bytes) {
        if (names.size() < 1000) names.emplace_back(name.substr(0, 200));
      });
    add_row(fault, 0, 0);
  }

  [[gnu::noinline]] void add_fault(Fault fault, uint64_t number = 0) {
    if (auto [found, first] = batch().details.try_emplace(fault); first)
      found->second.push_back(std::to_string(number));
    add_row(fault, 0, 0);
  }

  void add_row(Fault fault, uint64_t length, int64_t id_number) {
    Batch& out = batch();
    out.faults.push_back(fault);
    out.lengths.push_back(int64_t(length));
    out.id_numbers.push_back(id_number);
    out.id_offsets.push_back(int64_t(out.id_bytes.size()));
  }

  Batch& batch() { return batches_.empty() ? batches_.emplace_back() : batches_.back(); }

  const std::string id_name_, embedding_name_;
  const Leniency allowed_;
  std::vector<Batch> batches_;
  Buffer pending_;  // The start of a record that the next chunk continues.
  size_t expected_bytes_ = 0;
  bool lost_ = false;
};

}  // namespace graphbuild::io
