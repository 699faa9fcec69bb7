// An index by ID of the tf.train.Examples in one TFRecord file, and NSL's packing of an Example
// with its neighbours. Features are copied as bytes, so their values are never decoded.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "export/names.hpp"
#include "export/shortlists.hpp"
#include "io/descriptor.hpp"
#include "io/example.hpp"
#include "io/tfrecord.hpp"

namespace graphbuild::exports {

using io::Buffer;
using io::Bytes;

class Examples {
 public:
  Examples(std::string id_feature, int file) : id_feature_(std::move(id_feature)), file_(file) {}

  Names names;         // The seeds come first.
  size_t seeds = 0;    // The labelled Examples.
  size_t records = 0;  // Indexed so far.
  size_t replaced = 0;
  size_t own_weights = 0;  // Packed neighbours with a feature called "weight".
  std::string problem;     // Why `index` stopped before a whole record, if it did.

  size_t bytes() const { return names.bytes() + 2 * places_.size() * sizeof(Place); }

  // Indexes the whole records that `block` starts with, and returns their size. The caller
  // appends those bytes to the file. Of two records with one ID the later counts, but an
  // unlabelled one never replaces a seed.
  size_t index(Bytes block, bool labeled) {
    size_t used = 0;
    while (block.size() - used >= io::kHeaderBytes) {
      const char* at = block.data() + used;
      if (!io::is_usable_header(at)) {
        problem = "not a TFRecord file, or a damaged one. Check the path, or copy it again.";
        break;
      }
      const uint64_t size = io::load<uint64_t>(at);
      if (block.size() - used < size + io::kFrameBytes) break;
      if (!io::checksum_holds(at + io::kHeaderBytes, size)) {
        problem = "its checksum is wrong. Copy the file again.";
        break;
      }
      const std::optional<std::string> id = id_of(Bytes(at + io::kHeaderBytes, size), labeled);
      if (!id) break;
      const Place place{stored_ + used + io::kHeaderBytes, size};
      const size_t number = names.intern(*id);
      if (number == places_.size()) {
        places_.push_back(place);
      } else if (labeled || number >= seeds) {
        places_[number] = place;
        ++replaced;
      }
      if (labeled) seeds = places_.size();
      used += size + io::kFrameBytes;
      ++records;
    }
    stored_ += used;
    return used;
  }

  // Appends the seed's packed record, unless its parts are larger than `most` bytes.
  // `by_rank` gives the Example that has each rank.
  bool pack(size_t seed, const Shortlists::Link* links, size_t count, const int32_t* by_rank,
            size_t most, Buffer& out) {
    features_.clear();
    copy_features(seed, "");
    Buffer value;
    io::append_varint(value, count);
    io::append_feature(features_, "NL_num_nbrs", io::kInt64List, io::view(value));
    for (size_t i = 0; i < count; ++i) {
      const std::string prefix = "NL_nbr_" + std::to_string(i) + "_";
      const float weight = float(links[i].weight);
      // As in NSL, a neighbour's own feature of that name takes the edge weight's place.
      if (copy_features(by_rank[links[i].rank], prefix))
        ++own_weights;
      else
        io::append_feature(features_, prefix + "weight", io::kFloatList,
                           Bytes(reinterpret_cast<const char*>(&weight), 4));
      if (features_.size() > most) return false;
    }
    record_.clear();
    io::open_field(record_, 1, features_.size());
    io::append(record_, io::view(features_));
    io::append_record(out, io::view(record_));
    return true;
  }

 private:
  struct Place {
    uint64_t offset, size;
  };

  struct Values {
    std::vector<std::string> texts;
    void restart(io::Kind) { texts.clear(); }
    void bytes(Bytes value) { texts.emplace_back(value); }
    void integer(int64_t value) { texts.emplace_back(Bytes(Decimal(value))); }
    void floats(Bytes) {}
  };

  std::optional<std::string> id_of(Bytes example, bool labeled) {
    std::optional<Bytes> entry;
    bool packed = false;
    Values id;
    const bool sound = io::each_feature(example, [&](Bytes name, Bytes bytes) {
      if (name == id_feature_) entry = bytes;
      packed |= name == "NL_num_nbrs" || name.substr(0, 7) == "NL_nbr_";
    });
    if (!sound || (entry && !io::read_values(*entry, id))) {
      problem = "not a tf.train.Example. Give files of serialized Examples.";
    } else if (!entry) {
      problem = "no feature \"" + id_feature_ + "\"; it has " + feature_names(example) +
                ". Name the ID with --id-feature (id_feature_name in graphbuild.nsl).";
    } else if (id.texts.empty()) {
      problem = "feature \"" + id_feature_ + "\" holds no string or integer. Give it an ID.";
    } else if (packed && labeled) {
      problem = "already packed with neighbours. Give the original Examples.";
    } else {
      return id.texts[0];
    }
    return std::nullopt;
  }

  static std::string feature_names(Bytes example) {
    std::string list;
    io::each_feature(example, [&](Bytes name, Bytes) {
      if (list.size() < 200) list += (list.empty() ? "\"" : ", \"") + std::string(name) + '"';
    });
    return list.empty() ? "none" : list;
  }

  // Returns whether one of the features is called "weight".
  bool copy_features(size_t number, const std::string& prefix) {
    bool has_weight = false;
    io::each_feature(read(places_[number]), [&](Bytes name, Bytes entry) {
      has_weight |= name == "weight";
      size_t size = io::field_size(prefix.size() + name.size());
      io::each_child(entry, 2, [&](Bytes value) { return size += io::field_size(value.size()); });
      io::open_field(features_, 1, size);
      io::open_field(features_, 1, prefix.size() + name.size());
      io::append(features_, prefix);
      io::append(features_, name);
      io::each_child(entry, 2, [&](Bytes value) {
        io::open_field(features_, 2, value.size());
        io::append(features_, value);
        return true;
      });
    });
    return has_weight;
  }

  Bytes read(Place place) {
    record_.resize(place.size);
    for (size_t done = 0; done < place.size;) {
      const ssize_t got = pread(file_, &record_[done], place.size - done, place.offset + done);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0)
        throw std::system_error(got ? errno : EIO, std::generic_category(), "scratch file");
      done += got;
    }
    return io::view(record_);
  }

  std::string id_feature_;
  io::Descriptor file_;
  uint64_t stored_ = 0;
  std::vector<Place> places_;
  Buffer features_, record_;
};

}  // namespace graphbuild::exports
