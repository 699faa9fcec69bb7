// Mutates Examples and their framing, and drives csrc/io over the result.
//
//   fuzz CORPUS SCRATCH_FILE SEED ROUNDS
//
// CORPUS is a TFRecord file. Prints how often each fault was found, and the rows that were copied.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <memory>
#include <random>

#include "io/copier.hpp"
#include "io/record_counter.hpp"

using namespace graphbuild::io;

#define REQUIRE(holds) \
  ((holds) ? void() : (std::fprintf(stderr, "failed: %s\n", #holds), std::abort()))

namespace {

std::mt19937_64 generator;
size_t below(size_t bound) { return bound ? generator() % bound : 0; }

void mutate(std::string& bytes, const std::string& other) {
  const size_t at = below(bytes.size());
  Buffer number;
  switch (below(7)) {
    case 0: bytes[at] ^= char(bytes.empty() ? 0 : 1 << below(8)); break;
    case 1: bytes.replace(at, 1, 1, char(generator())); break;
    case 2: bytes.erase(at, 1 + below(8)); break;
    case 3: bytes.resize(at); break;
    case 4: bytes.insert(at, other, below(other.size()), below(200)); break;
    case 5: bytes.insert(at, below(300), "\x0b\x0c\x7b\x80\xff"[below(5)]); break;
    default:
      append_varint(number, (uint64_t(1) << below(64)) + below(3) - 1);
      bytes.replace(at, 1, view(number));
  }
}

// Each piece has an allocation of its own, so that the sanitizer sees a read past its end.
template <class Use>
void alone(Bytes bytes, Use&& use) {
  const std::unique_ptr<char[]> copy(new char[bytes.size()]);
  std::copy(bytes.begin(), bytes.end(), copy.get());
  use(Bytes(copy.get(), bytes.size()));
}

// What was decoded, however it was split into batches.
struct Outcome {
  std::vector<uint8_t> faults;
  std::vector<uint64_t> hashes;

  void add(const std::vector<Batch>& batches) {
    std::vector<float> narrow;
    for (const Batch& batch : batches) {
      size_t at = 0;
      for (size_t i = 0; i < batch.faults.size(); ++i) {
        const size_t length = size_t(batch.lengths.at(i));
        REQUIRE(length <= kMaxDimension && at + length <= batch.values.size());
        REQUIRE(!batch.faults[i] || !length);
        const char* data = batch.values.data.data();
        hashes.push_back(batch.values.wide
                             ? hash_row(reinterpret_cast<const double*>(data) + at, length, narrow)
                             : hash_row(reinterpret_cast<const float*>(data) + at, length, narrow));
        faults.push_back(batch.faults[i]);
        at += length;
      }
      REQUIRE(at == batch.values.size());
      REQUIRE(size_t(batch.id_offsets.back()) == batch.id_bytes.size());
    }
  }
};

Outcome decode(Bytes stream, size_t longest_chunk) {
  Decoder decoder("id", "embedding");
  Outcome outcome;
  while (!stream.empty()) {
    const Bytes chunk = stream.substr(0, 1 + below(longest_chunk));
    alone(chunk, [&](Bytes copy) { decoder.feed(copy); });
    outcome.add(decoder.take());
    stream.remove_prefix(chunk.size());
  }
  decoder.finish();
  outcome.add(decoder.take());
  return outcome;
}

// The rows that the quick way takes are the first that the decoder gives, and all sound.
size_t copy(const std::string& stream, const std::string& path, const Outcome& outcome) {
  std::ofstream(path, std::ios::binary | std::ios::in).write(stream.data(), stream.size());
  std::vector<Range> ranges;
  for (size_t at = 0, reached = 0, step = 1 + below(400); at < stream.size(); at += step) {
    const Range stretch{path, at, std::min(at + step, stream.size())};
    const Records found = RecordCounter(stretch, stream.size()).count();
    REQUIRE(!found.count || (found.start < found.stop && found.stop <= stream.size()));
    if (found.count && found.start == reached)
      ranges.push_back({path, found.start, reached = found.stop});
  }
  static SharedFile nowhere(open("/dev/null", O_WRONLY));
  Copier copier(nowhere, 4, 0, below(9));
  copier.copy_examples(ranges, Decoder("id", "embedding"), below(8) == 0);
  REQUIRE(copier.id_offsets.size() == copier.hashes.size() + 1);
  for (size_t i = 0; i < copier.hashes.size(); ++i)
    REQUIRE(!outcome.faults.at(i) && outcome.hashes[i] == copier.hashes[i]);
  return copier.hashes.size();
}

}  // namespace

int main(int, char** arguments) {
  std::ifstream file(arguments[1], std::ios::binary);
  const std::string all(std::istreambuf_iterator<char>(file), {});
  std::vector<std::string> corpus;
  for (size_t at = 0; at < all.size(); at += corpus.back().size() + kFrameBytes)
    corpus.push_back(all.substr(at + kHeaderBytes, load<uint64_t>(&all[at])));
  std::ofstream{arguments[2]};
  generator.seed(std::atoi(arguments[3]));

  size_t found[kCutShort + 1] = {}, copied = 0;
  for (int round = std::atoi(arguments[4]); round--;) {
    Buffer framed;
    Decoder decoder("id", "embedding");
    for (size_t records = 1 + below(8); records--;) {
      std::string example = corpus[below(corpus.size())];
      for (size_t changes = below(4); changes--;) mutate(example, corpus[below(corpus.size())]);
      alone(example, [&](Bytes copy) { decoder.add_example(copy); });
      append_record(framed, example);  // With sound checksums, or no change would pass them.
    }
    if (!below(20)) {
      append_value(framed, uint64_t(1) << below(64));
      append_value(framed, masked_crc(view(framed).substr(framed.size() - 8)));
    }
    std::string stream(view(framed));
    for (size_t changes = below(2) * below(3); changes--;) mutate(stream, std::string(stream));

    const Outcome whole = decode(stream, SIZE_MAX), cut = decode(stream, 1 + below(100));
    REQUIRE(whole.faults == cut.faults && whole.hashes == cut.hashes);
    for (uint8_t fault : whole.faults) ++found[fault];
    if (round % 8 == 0) copied += copy(stream, arguments[2], whole);

    const Bytes some = Bytes(all).substr(below(all.size()), below(2000));
    REQUIRE(crc::update(round, some.data(), some.size()) ==
            crc::portable(round, some.data(), some.size()));
  }
  for (size_t count : found) std::printf("%zu ", count);
  std::printf("%zu\n", copied);
}
