// graphbuild._io; graphbuild/_io.pyi describes it. Every loop runs with the GIL released.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <unordered_map>

#include "io/decoder.hpp"
#include "io/hash.hpp"
#include "io/survey.hpp"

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
  Bytes operator[](size_t i) const {
    const int64_t* at = offsets_.data() + i;
    return data_.bytes().substr(size_t(at[0]), size_t(at[1] - at[0]));
  }

 private:
  Input<int64_t> offsets_;
  Borrowed data_;
};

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
    batches.append(nb::make_tuple(
        to_numpy<int64_t>(std::move(numbers ? batch.id_numbers : batch.id_offsets)),
        numbers ? nb::none() : to_numpy<uint8_t>(std::move(batch.id_bytes)),
        batch.values.wide ? to_numpy<double>(std::move(values)) : to_numpy<float>(std::move(values)),
        to_numpy<int64_t>(std::move(batch.lengths)), to_numpy<uint8_t>(std::move(batch.faults)),
        details));
  }
  return batches;
}

template <class T>
nb::object hash_rows(Input<T, 2> rows) {
  std::vector<float> narrow;
  const size_t width = rows.shape(1);
  return tabulate<uint64_t>(rows.shape(0), [&](size_t i) {
    return hash_row(rows.data() + i * width, width, narrow);
  });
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

struct SeenIds {
  std::unordered_map<std::string, int64_t> latest;

  nb::object add(Input<int64_t> offsets, nb::handle data, Input<int64_t> picked, int64_t start) {
    const Strings ids(offsets, data);
    return tabulate<int64_t>(picked.size(), [&](size_t i) {
      const int64_t row = picked.data()[i];
      if (size_t(row) >= ids.size()) throw std::out_of_range("no such ID");
      return std::exchange(latest.try_emplace(std::string(ids[row]), -1).first->second, start + row);
    });
  }
};

}  // namespace

NB_MODULE(_io, m) {
  m.attr("MAX_DIMENSION") = kMaxDimension;
  m.attr("MAX_RECORD_BYTES") = kMaxRecordBytes;
  m.attr("MAX_NESTING") = kMaxNesting;
  m.attr("ZERO_ROW") = kZeroRow;
  m.attr("NOT_FINITE_ROW") = kNotFiniteRow;

  m.def("crc32c", [](nb::handle buffer, uint32_t seed) {
    const Borrowed data(buffer);
    nb::gil_scoped_release released;
    return crc32c(data.bytes(), seed);
  }, "buffer"_a, "seed"_a = 0);
  m.def("is_header", [](nb::bytes head) {
    return head.size() >= kHeaderBytes && is_header(head.c_str());
  });
  m.def("survey", &survey, nb::call_guard<nb::gil_scoped_release>());
  m.def("encode_examples", &encode_examples);
  m.def("hash_rows", &hash_rows<float>, "rows"_a.noconvert());
  m.def("hash_rows", &hash_rows<double>, "rows"_a.noconvert());
  m.def("hash_ids", [](Input<int64_t> offsets, nb::handle data) {
    const Strings ids(offsets, data);
    return tabulate<uint64_t>(ids.size(), [&](size_t i) { return hash_bytes(ids[i]); });
  });

  nb::class_<SeenIds>(m, "SeenIds").def(nb::init<>()).def("add", &SeenIds::add);

  nb::class_<Decoder>(m, "Decoder")
      .def(nb::init<std::string, std::string>())
      .def("feed", [](Decoder& self, nb::handle chunk) {
        const Borrowed data(chunk);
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
