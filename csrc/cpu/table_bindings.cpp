// graphbuild.native._cpu.Table: the kernels' view of a table or a stack.
#include <optional>

#include "bindings.hpp"
#include "io/crc32c.hpp"
#include "io/descriptor.hpp"
#include "sparse.hpp"

namespace graphbuild {
namespace {

uint32_t checksum(const uint8_t* bytes, size_t size) { return io::crc32c({reinterpret_cast<const char*>(bytes), size}); }

size_t blocks_in(size_t bytes) { return (bytes + Checks::BYTES - 1) / Checks::BYTES; }

struct OwnedChecks : Checks {
  OwnedChecks(In<uint32_t> sums, size_t size, const std::string& message)
      : Checks{graphbuild::checksum, sums.data(), size, message, std::make_unique<std::atomic<bool>[]>(sums.size())}, sums_(sums) {
    if (sums.size() != blocks_in(size)) throw std::invalid_argument("each block needs one checksum");
  }

 private:
  In<uint32_t> sums_;
};

// With the files and the mappings that the view points at.
struct OwnedTable : Table {
  OwnedTable(In<uint8_t> pages, int original, int64_t count, int64_t width, int64_t item_bytes)
      : Table{pages.data(), -1, count, width, item_bytes}, pages_(pages), file_(std::in_place, original) {
    if (mapped && pages.size() < count * row_bytes()) throw std::invalid_argument("the mapping is too small");
    descriptor = *file_;
  }

  // Each piece is a tuple, as `Stack.native` makes them.
  OwnedTable(nb::list pieces, int64_t width, int64_t item_bytes)
      : Table{nullptr, -1, 0, width, item_bytes}, pieces_(pieces), stack_{{}, size_t(width), size_t(item_bytes), true, fastest().widen} {
    for (const nb::handle piece : pieces) {
      const auto number = [&](int at) { return nb::cast<int64_t>(piece[at]); };
      const nb::object bytes = piece[0], picked = piece[6], sums = piece[7];
      const size_t offset = number(2), size = number(4) * width, stored = number(5), end = offset + stored * size;
      const Checks* checks = sums.is_none() ? nullptr : nb::cast<const OwnedChecks*>(sums);
      if ((!bytes.is_none() && nb::len(bytes) < end) || (checks && checks->size < end))
        throw std::invalid_argument("a piece is too small");
      const int64_t rows = picked.is_none() ? stored : nb::len(picked);
      stack_.pieces.push_back(
          {input<uint8_t>(bytes), int(number(1)), offset, size, Stored(number(3)), input<int32_t>(picked), checks, count, count + rows});
      count += rows, stack_.in_memory &= !bytes.is_none();
    }
    const Piece* only = stack_.pieces.size() == 1 ? &stack_.pieces[0] : nullptr;
    if (only && only->mapped && only->type == Stored::SAME && !only->picked && !only->checks) mapped = only->mapped + only->offset;
    else stack = &stack_;
  }

 private:
  In<uint8_t> pages_;
  std::optional<io::Descriptor> file_;
  nb::object pieces_;
  Stack stack_;
};

struct OwnedSparse : Sparse {
  OwnedSparse(nb::object places, nb::object entries) : Sparse{table_of(places), table_of(entries)}, places_(places), entries_(entries) {}

 private:
  nb::object places_, entries_;
};

}  // namespace

Table table_of(nb::handle table) {
  if (table.is_none()) return {};
  Table view = nb::cast<const OwnedTable&>(table.attr("native"));
  if (const nb::object sparse = table.attr("sparse"); !sparse.is_none()) view.sparse = nb::cast<const OwnedSparse*>(sparse);
  return view;
}

void bind_table(nb::module_& m) {
  using namespace nb::literals;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Damaged& error) {
      PyErr_SetString(nb::module_::import_("graphbuild.errors").attr("GraphBuildError").ptr(), error.what());
    }
  });
  m.attr("BLOCK_BYTES") = Checks::BYTES;
  nb::class_<OwnedChecks>(m, "Checks").def(nb::init<In<uint32_t>, size_t, const std::string&>());
  m.def("block_sums", [](In<uint8_t> bytes, nb::handle sums) {
    uint32_t* out = output<uint32_t>(sums, blocks_in(bytes.size()));
    nb::gil_scoped_release unlocked;
    for (size_t at = 0; at < bytes.size(); at += Checks::BYTES) *out++ = checksum(bytes.data() + at, std::min(Checks::BYTES, bytes.size() - at));
  });
  m.def("narrow", [](int type, In<float> values, nb::handle bits) {
    const size_t each = Stored(type) <= Stored::UINT8 ? 1 : Stored(type) == Stored::FLOAT32 ? 4 : 2;
    uint8_t* out = output<uint8_t>(bits, values.size() * each);
    nb::gil_scoped_release unlocked;
    return fastest().narrow(Stored(type), values.data(), values.size(), out);
  });
  nb::class_<OwnedSparse>(m, "Sparse").def(nb::init<nb::object, nb::object>());
  nb::class_<OwnedTable>(m, "Table")
      .def(nb::init<In<uint8_t>, int, int64_t, int64_t, int64_t>(), "pages"_a.none().noconvert(), "file"_a,
           "count"_a, "width"_a, "item_bytes"_a)
      .def(nb::init<nb::list, int64_t, int64_t>())
      .def("put", [](const OwnedTable& table, int file, In<int64_t> indices, In<uint8_t> rows) {
        if (rows.size() != indices.size() * table.row_bytes()) throw std::invalid_argument("wrong size");
        table.put(file, indices.data(), indices.size(), rows.data());
      }, Unlocked())
      .def("read", [](const OwnedTable& table, int64_t start, nb::handle rows) {
        const size_t count = nb::len(rows), size = count * table.row_bytes();
        if (start < 0 || start + int64_t(count) > table.count) throw std::out_of_range("no such row");
        uint8_t* out = output<uint8_t>(rows, size);
        nb::gil_scoped_release unlocked;
        if (const uint8_t* source = size ? table.rows(start, count, out) : out; source != out) std::memcpy(out, source, size);
      })
      .def("take", [](const OwnedTable& table, In<int64_t> indices, nb::handle rows) {
        uint8_t* out = output<uint8_t>(rows, indices.size() * table.row_bytes());
        nb::gil_scoped_release unlocked;
        for (size_t i = 0; i < indices.size(); ++i)
          if (uint64_t(indices.data()[i]) >= uint64_t(table.count)) throw std::out_of_range("no such row");
        table.take(indices.data(), indices.size(), out);
      });
}

}  // namespace graphbuild
