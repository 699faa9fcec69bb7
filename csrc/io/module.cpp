// graphbuild.native._io, which _io.pyi describes. Every loop runs with the GIL released.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "io/copier.hpp"
#include "io/nodes.hpp"
#include "io/os_errors.hpp"
#include "io/record_counter.hpp"
#include "io/repeats.hpp"
#include "io/row_arrays.hpp"
#include "io/text_records.hpp"
#include "io/transpose.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace graphbuild::io;

namespace {

template <class T, size_t kAxes = 1>
using Input = nb::ndarray<const T, nb::ndim<kAxes>, nb::c_contig, nb::device::cpu>;

// The bytes of any contiguous Python buffer.
class Borrowed {
 public:
  explicit Borrowed(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE)) throw nb::python_error();
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }
  Bytes bytes() const { return Bytes(static_cast<const char*>(view_.buf), size_t(view_.len)); }

 private:
  Py_buffer view_;
};

// Strings as Arrow lays them out.
class Strings {
 public:
  Strings(Input<int64_t> offsets, nb::handle data) : offsets_(offsets), data_(data) {
    const int64_t *first = offsets.data(), *last = first + offsets.size();
    if (first == last || *first < 0 || !std::is_sorted(first, last) ||
        size_t(last[-1]) > data_.bytes().size())
      throw nb::value_error("the offsets do not fit the data");
  }
  size_t size() const { return offsets_.size() - 1; }
  Bytes operator[](size_t i) const { return between(i, i + 1); }
  Bytes bytes() const { return between(0, size()); }

 private:
  Bytes between(size_t first, size_t last) const {
    const int64_t* at = offsets_.data();
    return Bytes(data_.bytes().data() + at[first], size_t(at[last] - at[first]));
  }

  Input<int64_t> offsets_;
  Borrowed data_;
};

// From a list of (path, start, stop, ...).
std::vector<Range> to_ranges(const nb::list& list) {
  std::vector<Range> ranges;
  for (nb::handle item : list) {
    PyObject* encoded = nullptr;
    if (!PyUnicode_FSConverter(nb::object(item[0]).ptr(), &encoded)) throw nb::python_error();
    const auto path = nb::steal<nb::bytes>(encoded);
    ranges.push_back({path.c_str(), nb::cast<uint64_t>(item[1]), nb::cast<uint64_t>(item[2])});
  }
  return ranges;
}

template <class T>
void copy_columns(nb::ndarray<const T, nb::ndim<2>, nb::device::cpu> from,
                  nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu> to) {
  if (from.stride(0) != 1 || from.shape(0) != to.shape(0) || from.shape(1) != to.shape(1))
    throw nb::value_error("the columns must be contiguous, and the shapes equal");
  nb::gil_scoped_release released;
  transpose(from.data(), from.stride(1), to.shape(0), to.shape(1), to.data());
}

// Hands a vector's memory to NumPy, as an array of T.
template <class T, class Item>
nb::object to_numpy(std::vector<Item>&& items) {
  auto* owned = new std::vector<Item>(std::move(items));
  nb::capsule owner(owned, [](void* p) noexcept { delete static_cast<std::vector<Item>*>(p); });
  owned->reserve(1);
  const size_t count = owned->size() * sizeof(Item) / sizeof(T);
  return nb::ndarray<nb::numpy, T, nb::ndim<1>>(owned->data(), {count}, owner).cast();
}

template <class T, class Compute>
nb::object tabulate(size_t count, Compute&& compute) {
  std::vector<T> results(count);
  {
    nb::gil_scoped_release released;
    for (size_t i = 0; i < count; ++i) results[i] = compute(i);
  }
  return to_numpy<T>(std::move(results));
}

template <class Work>
nb::list decode(Decoder& decoder, Work&& work) {
  {
    nb::gil_scoped_release released;
    work();
  }
  nb::list batches;
  for (Batch& batch : decoder.take()) {
    nb::dict details;
    for (const auto& [fault, texts] : batch.details) {
      nb::list list;
      for (const std::string& text : texts) list.append(nb::bytes(text.data(), text.size()));
      details[nb::int_(fault)] = list;
    }
    const bool numbers = batch.id_kind == kInt64List;
    Buffer& values = batch.values.data;
    std::vector<int64_t>& ids = numbers ? batch.id_numbers : batch.id_offsets;
    batches.append(
        nb::make_tuple(batch.numbered ? nb::none() : to_numpy<int64_t>(std::move(ids)),
                       numbers ? nb::none() : to_numpy<uint8_t>(std::move(batch.id_bytes)),
                       batch.values.wide ? to_numpy<double>(std::move(values))
                                         : to_numpy<float>(std::move(values)),
                       to_numpy<int64_t>(std::move(batch.lengths)),
                       to_numpy<uint8_t>(std::move(batch.faults)), details));
  }
  return batches;
}

nb::tuple find_records(nb::handle text, uint8_t newline, uint8_t delimiter, bool quoted,
                       bool last) {
  const Borrowed data(text);
  std::vector<int64_t> bounds;
  size_t rest;
  {
    nb::gil_scoped_release released;
    rest = TextRecords(data.bytes(), {char(newline), char(delimiter), quoted}, last).find(bounds);
  }
  return nb::make_tuple(to_numpy<int64_t>(std::move(bounds)), rest);
}

template <class T>
nb::object hash_rows(Input<T, 2> rows) {
  std::vector<float> narrow;
  const size_t width = rows.shape(1);
  return tabulate<uint64_t>(
      rows.shape(0), [&](size_t i) { return hash_row(rows.data() + i * width, width, narrow); });
}

nb::object encode_examples(Input<int64_t> offsets, nb::handle data, bool numbers,
                           Input<float, 2> rows, const std::string& id_name,
                           const std::string& embedding_name) {
  const Strings ids(offsets, data);
  if (ids.size() != rows.shape(0)) throw nb::value_error("every row needs one ID");
  Buffer out, features, example, varint;
  {
    nb::gil_scoped_release released;
    const size_t row_bytes = rows.shape(1) * sizeof(float);
    out.reserve(ids.size() * (row_bytes + 128));
    for (size_t i = 0; i < ids.size(); ++i) {
      features.clear(), example.clear(), varint.clear();
      if (numbers && ids[i].size() == 8) append_varint(varint, load<uint64_t>(ids[i].data()));
      append_feature(features, id_name, numbers ? kInt64List : kBytesList,
                     numbers ? view(varint) : ids[i]);
      append_feature(features, embedding_name, kFloatList,
                     Bytes(reinterpret_cast<const char*>(rows.data()) + i * row_bytes, row_bytes));
      open_field(example, 1, features.size());
      append(example, view(features));
      append_record(out, view(example));
    }
  }
  return to_numpy<uint8_t>(std::move(out));
}

nb::list count_records(const nb::list& list) {
  const std::vector<Range> ranges = to_ranges(list);
  std::vector<uint64_t> sizes;
  for (nb::handle item : list) sizes.push_back(nb::cast<uint64_t>(item[3]));
  std::vector<Records> found;
  {
    nb::gil_scoped_release released;
    for (size_t i = 0; i < ranges.size(); ++i)
      found.push_back(RecordCounter(ranges[i], sizes[i]).count());
  }
  nb::list results;
  for (const Records& r : found) results.append(nb::make_tuple(r.start, r.stop, r.count));
  return results;
}

[[noreturn]] void raise_errno(int number) {
  errno = number;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

nb::tuple copy(const nb::list& list,
               std::optional<std::tuple<std::string, std::string, bool>> examples, SharedFile& file,
               size_t dim, uint64_t first, uint64_t room) {
  if (!dim) throw nb::value_error("rows have at least one value");
  const std::vector<Range> ranges = to_ranges(list);
  Copier copier(file, dim, first, room);
  if (nb::gil_scoped_release released; examples) {
    const auto& [id_name, embedding_name, integer_ids] = *examples;
    copier.copy_examples(ranges, Decoder(id_name, embedding_name), integer_ids);
  } else {
    copier.copy_rows(ranges);
  }
  if (copier.failure) raise_errno(copier.failure);
  return nb::make_tuple(copier.counts, to_numpy<uint64_t>(std::move(copier.hashes)),
                        to_numpy<int64_t>(std::move(copier.id_offsets)),
                        to_numpy<uint8_t>(std::move(copier.id_bytes)));
}

template <class Float>
auto fingerprint_rows(nb::ndarray<const Float, nb::ndim<2>, nb::c_contig, nb::device::cpu> rows) {
  std::vector<uint64_t> halves(2 * rows.shape(0));
  {
    nb::gil_scoped_release released;
    std::vector<float> narrow;
    for (size_t i = 0, dim = rows.shape(1); i < rows.shape(0); ++i)
      fingerprint(narrowest(rows.data() + i * dim, dim, narrow), &halves[2 * i]);
  }
  return to_numpy<uint64_t>(std::move(halves));
}

void bind_staging(nb::module_& m) {
  m.def("fingerprint_rows", &fingerprint_rows<float>, "rows"_a.noconvert());
  m.def("fingerprint_rows", &fingerprint_rows<double>, "rows"_a.noconvert());
  m.def("fingerprint_runs", [](Input<int64_t> offsets, nb::handle data) {
    const Strings runs(offsets, data);
    uint64_t halves[2] = {};
    return tabulate<uint64_t>(2 * runs.size(), [&](size_t i) {
      if (i % 2 == 0) fingerprint(runs[i / 2], halves);
      return halves[i % 2];
    });
  });
  m.def("hash_rows", &hash_rows<float>, "rows"_a.noconvert());
  m.def("hash_rows", &hash_rows<double>, "rows"_a.noconvert());
  m.def("hash_ids", [](Input<int64_t> offsets, nb::handle data) {
    const Strings ids(offsets, data);
    return tabulate<uint64_t>(ids.size(), [&](size_t i) { return hash_id(ids[i]); });
  });
  m.def("hash_nodes", [](uint64_t first, Input<uint64_t> ids, Input<uint64_t> rows) {
    if (ids.size() != rows.size()) throw nb::value_error("every row needs one ID");
    nb::gil_scoped_release released;
    uint64_t sum = 0;
    for (size_t i = 0; i < ids.size(); ++i) sum += hash_node(first + i, ids(i), rows(i));
    return sum;
  });

  nb::class_<SeenHashes>(m, "SeenHashes")
      .def(nb::init<uint64_t, uint64_t, size_t>(), nb::call_guard<nb::gil_scoped_release>())
      .def("add",
           [](SeenHashes& self, const nb::list& list) {
             const std::vector<Range> ranges = to_ranges(list);
             bool whole = true;
             {
               nb::gil_scoped_release released;
               Buffer window(kWindowBytes);
               for (const Range& range : ranges)
                 whole &= each_window(range, window, [&](Bytes hashes) { self.add(hashes); });
             }
             if (!whole) raise_errno(EIO);
           })
      .def("take_repeated", [](SeenHashes& self) {
        std::vector<uint64_t> found;
        {
          nb::gil_scoped_release released;
          found = self.take_repeated();
        }
        return to_numpy<uint64_t>(std::move(found));
      });

  nb::class_<SeenIds>(m, "SeenIds")
      .def(nb::init<>())
      .def("add", [](SeenIds& self, Input<int64_t> offsets, nb::handle data, Input<int64_t> picked,
                     int64_t start) {
        const Strings ids(offsets, data);
        return tabulate<int64_t>(picked.size(), [&](size_t i) {
          if (size_t(picked(i)) >= ids.size()) throw std::out_of_range("no such ID");
          return self.add(ids[picked(i)], start + picked(i));
        });
      });

  m.def("reserve", [](int descriptor, uint64_t size) {
    if (const int failure = reserve(descriptor, size)) raise_errno(failure);
  });
  nb::class_<SharedFile>(m, "SharedFile")
      .def(nb::init<int>())
      .def_prop_ro("local", &SharedFile::local)
      .def(
          "write",
          [](SharedFile& self, uint64_t at, nb::handle buffer, bool busy) {
            const Borrowed data(buffer);
            int failure;
            {
              nb::gil_scoped_release released;
              failure = self.write(at, data.bytes(), busy);
            }
            if (failure) raise_errno(failure);
          },
          "at"_a, "buffer"_a, "busy"_a = false);

  nb::class_<NodesEncoder>(m, "NodesEncoder")
      .def("__init__", [](NodesEncoder* self, int ids, bool wide,
                          bool sided) { new (self) NodesEncoder(IdKind(ids), wide, sided); })
      .def("bound", &NodesEncoder::bound)
      .def("row_group",
           [](const NodesEncoder& self, int64_t first, Input<int64_t> offsets, nb::handle data,
              int side, uint64_t at) {
             const Strings ids(offsets, data);
             NodeGroup group;
             Buffer out;
             {
               nb::gil_scoped_release released;
               out = self.row_group(first, ids, side, at, group);
             }
             return nb::make_tuple(to_numpy<uint8_t>(std::move(out)), group);
           })
      .def("footer", [](const NodesEncoder& self, const std::vector<NodeGroup>& groups,
                        const std::string& created_by) {
        return to_numpy<uint8_t>(self.footer(groups, created_by));
      });
}

}  // namespace

NB_MODULE(_io, m) {
  translate_os_errors();
  m.attr("MAX_DIMENSION") = kMaxDimension;
  m.attr("MAX_RECORD_BYTES") = kMaxRecordBytes;
  m.attr("MAX_ID_BYTES") = kMaxIdBytes;
  m.attr("MAX_NESTING") = kMaxNesting;
  m.attr("ZERO_ROW") = kZeroRow;
  m.attr("NOT_FINITE_ROW") = kNotFiniteRow;

  m.def(
      "crc32c",
      [](nb::handle buffer, uint32_t seed) {
        const Borrowed data(buffer);
        nb::gil_scoped_release released;
        return crc32c(data.bytes(), seed);
      },
      "buffer"_a, "seed"_a = 0);
  m.def("is_header",
        [](nb::bytes head) { return head.size() >= kHeaderBytes && is_header(head.c_str()); });
  m.def("count_records", &count_records);
  m.def("copy", &copy, "ranges"_a, "examples"_a.none(), "file"_a, "dim"_a, "first"_a, "room"_a);
  m.def("encode_examples", &encode_examples);
  m.def("find_records", &find_records);
  m.def("join_rows", [](const nb::list& rows, nb::handle ndarray, nb::handle dtype) -> nb::object {
    Buffer values;
    std::vector<int64_t> lengths;
    if (!join_rows(rows, ndarray, dtype, values, lengths)) return nb::none();
    return nb::make_tuple(to_numpy<uint8_t>(std::move(values)),
                          to_numpy<int64_t>(std::move(lengths)));
  });
  m.def("copy_columns", &copy_columns<float>, "source"_a.noconvert(), "target"_a.noconvert());
  m.def("copy_columns", &copy_columns<double>, "source"_a.noconvert(), "target"_a.noconvert());
  bind_staging(m);

  nb::class_<Decoder>(m, "Decoder")
      .def("__init__",
           [](Decoder* self, std::string id, std::string embedding, uint64_t raw_type,
              uint64_t raw_size, bool no_id) {
             if (!raw_size) throw nb::value_error("a value has at least one byte");
             new (self) Decoder(std::move(id), std::move(embedding), {raw_type, raw_size, no_id});
           })
      .def("feed",
           [](Decoder& self, nb::handle chunk) {
             const Borrowed data(chunk);
             self.expect(data.bytes().size());
             return decode(self, [&] { self.feed(data.bytes()); });
           })
      .def("finish", [](Decoder& self) { return decode(self, [&] { self.finish(); }); })
      .def("parse", [](Decoder& self, Input<int64_t> offsets, nb::handle data) {
        const Strings examples(offsets, data);
        return decode(self, [&] {
          for (size_t i = 0; i < examples.size(); ++i) self.add_example(examples[i]);
        });
      });
}
