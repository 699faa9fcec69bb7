// graphbuild.native._cpu: the bindings. Every loop runs with the GIL released.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <stdexcept>
#include <string>

#include "best.hpp"
#include "codes.hpp"
#include "io/descriptor.hpp"
#include "io/os_errors.hpp"
#include "join.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace graphbuild;

namespace {

template <class T>
using In = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
using Nodes = nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig, nb::device::cpu>;  // int32 or int64
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

// An output must be the caller's own array, never a converted copy.
template <class T>
auto output(nb::handle array, size_t size) {
  auto out = nb::cast<nb::ndarray<T, nb::c_contig, nb::device::cpu>>(array, false);
  if (out.size() < size) throw std::invalid_argument("an output array is too small");
  return out.data();
}

template <class T>
const T* input(nb::handle array) {
  return array.is_none() ? nullptr : nb::cast<In<T>>(array, false).data();
}

int64_t node_at(const Nodes& nodes, size_t i, int64_t count) {
  const int64_t node = nodes.itemsize() == 4 ? static_cast<const int32_t*>(nodes.data())[i]
                                             : static_cast<const int64_t*>(nodes.data())[i];
  if (node < 0 || node >= count) throw std::out_of_range("node " + std::to_string(node) + " does not exist");
  return node;
}

const Kernels& kernels_named(const std::string& name) {
  for (auto kernels = available_kernels(); *kernels; ++kernels)
    if (name == (*kernels)->name) return **kernels;
  throw std::invalid_argument("this processor cannot run " + name);
}

const Kernels& fastest() { return **available_kernels(); }

// The kernels' view of a table, with the file and the mapping that the view points at.
struct OwnedTable : Table {
  OwnedTable(In<uint8_t> pages, int original, int64_t count, int64_t width, int64_t item_bytes)
      : Table{pages.data(), -1, count, width, item_bytes}, pages_(pages), file_(original) {
    if (mapped && pages.size() < count * row_bytes()) throw std::invalid_argument("the mapping is too small");
    descriptor = file_;
  }

 private:
  In<uint8_t> pages_;
  io::Descriptor file_;
};

// A join, with the Python objects whose arrays and tables it is walking.
struct OwnedJoin : Join {
  using Join::Join;
  nb::object space, tiles;
};

// Valid while the Python table lives.
Table table_of(nb::handle table) {
  if (table.is_none()) return {};
  return nb::cast<const OwnedTable&>(table.attr("native"));
}

Groups groups_of(nb::handle groups) {
  return {input<int64_t>(groups.attr("nodes")), input<int64_t>(groups.attr("starts")),
          input<int32_t>(groups.attr("cells")), int64_t(nb::len(groups)),
          table_of(groups.attr("codes")),       table_of(groups.attr("rows")),
          table_of(groups.attr("fine"))};
}

Tiles tiles_of(nb::handle space, nb::handle from) {
  Tiles tiles;
  tiles.rows = table_of(space.attr("rows")), tiles.codes = table_of(space.attr("codes"));
  tiles.left = groups_of(from.attr("left")), tiles.right = groups_of(from.attr("right"));
  tiles.first = input<int64_t>(from.attr("first")), tiles.last = input<int64_t>(from.attr("last"));
  tiles.step = nb::cast<int64_t>(from.attr("step"));
  tiles.directed = nb::cast<bool>(from.attr("directed"));
  tiles.threshold = nb::cast<double>(from.attr("threshold"));
  tiles.limit = nb::cast<int32_t>(space.attr("limit")(tiles.threshold));
  tiles.best = nb::cast<size_t>(from.attr("best"));
  tiles.scale = nb::cast<double>(space.attr("scale")), tiles.error = nb::cast<double>(space.attr("error"));
  if (const nb::object fine = space.attr("fine"); !fine.is_none()) {
    tiles.fine = table_of(fine.attr("codes"));
    tiles.fine_limit = nb::cast<int32_t>(space.attr("fine_limit")(tiles.threshold));
  }
  const nb::object rule = from.attr("rule");
  if (nb::hasattr(rule, "centroids")) {
    tiles.centroids = input<int8_t>(rule.attr("centroids"));
    tiles.low = nb::cast<int64_t>(rule.attr("low")), tiles.high = nb::cast<int64_t>(rule.attr("high"));
    tiles.nearest = nb::cast<bool>(rule.attr("nearest"));
  } else if (!rule.is_none()) {
    tiles.keys = table_of(rule.attr("keys")), tiles.early_keys = table_of(rule.attr("early"));
    tiles.key_words = nb::cast<int>(rule.attr("words")), tiles.round = nb::cast<int>(rule.attr("round"));
  }
  return tiles;
}

// Float64 cosines of pairs of a table's rows.
class Cosines {
 public:
  explicit Cosines(const Table& rows) : rows_(rows) { spare_.hold(2 * rows.row_bytes()); }
  double operator()(int64_t a, int64_t b) {
    if (a != held_) row_ = rows_.rows(held_ = a, 1, spare_.data());
    const uint8_t* other = rows_.rows(b, 1, spare_.data() + rows_.row_bytes());
    return fastest().cosine(row_, other, int(rows_.width), int(rows_.item_bytes));
  }

 private:
  const Table& rows_;
  Buffer<uint8_t> spare_;
  int64_t held_ = -1;
  const uint8_t* row_ = nullptr;
};

void bind_join(nb::module_& m) {
  m.attr("STRIP_PAIRS") = Scorer::STRIP_PAIRS;
  nb::enum_<Join::State>(m, "State").value("ENDED", Join::ENDED).value("FULL", Join::FULL).value("PAUSED", Join::PAUSED);
  nb::class_<OwnedJoin>(m, "Join")
      .def("__init__", [](OwnedJoin* self, const std::string& isa) { new (self) OwnedJoin(kernels_named(isa)); })
      .def("start",
           [](OwnedJoin& join, nb::object space, nb::object tiles) {
             join.start(tiles_of(space, tiles));
             join.space = space, join.tiles = tiles;
           })
      .def("advance",
           [](OwnedJoin& join, nb::handle src, nb::handle dst, nb::handle weight, size_t count) {
             if (!join.tiles) throw std::logic_error("the join is not running");
             const size_t size = nb::len(weight);
             const bool wide = nb::cast<int>(src.attr("itemsize")) == 8;
             const auto nodes = [&](nb::handle array) -> void* {
               if (wide) return output<int64_t>(array, size);
               return output<int32_t>(array, size);
             };
             EdgeBuffer out{nodes(src), nodes(dst), output<float>(weight, size), size, count, wide};
             Join::State state;
             {
               nb::gil_scoped_release unlocked;
               state = join.advance(out);
             }
             // An idle join must not keep tables mapped that the budget counts as released.
             if (state == Join::ENDED) join.space.reset(), join.tiles.reset();
             return std::make_tuple(state, out.count);
           })
      .def_prop_ro("done", &Join::done)
      .def_prop_ro("filtered", [](const OwnedJoin& join) { return join.filter.pairs; })
      .def_prop_ro("scored", [](const OwnedJoin& join) { return join.scorer.pairs; })
      .def_ro("filter_seconds", &Join::filter_seconds)
      .def_ro("score_seconds", &Join::score_seconds);

  m.def("crowding", [](nb::handle space, nb::handle from, nb::handle counts) {
    const Tiles tiles = tiles_of(space, from);
    int32_t* out = output<int32_t>(counts, tiles.left.starts[tiles.left.count]);
    nb::gil_scoped_release unlocked;
    crowding(fastest(), tiles, out);
  });
}

template <class T>
void bind_rows(nb::module_& m) {
  m.def("unit_rows", [](In<T> rows, nb::handle units) {
    float* out = output<float>(units, rows.size());
    nb::gil_scoped_release unlocked;
    for (size_t at = 0, dim = rows.shape(1); at < rows.size(); at += dim)
      fastest().unit(rows.data() + at, int(dim), sizeof(T), out + at);
  });
  m.def("centred_units", [](In<T> rows, In<double> centre, nb::handle units, nb::handle lengths) {
    double *out = output<double>(units, rows.size()), *squares = output<double>(lengths, rows.shape(0));
    nb::gil_scoped_release unlocked;
    for (size_t i = 0, dim = rows.shape(1); i < rows.shape(0); ++i)
      squares[i] = centred_unit(rows.data() + i * dim, int(dim), centre.data(), out + i * dim);
  });
}

void bind_codes(nb::module_& m) {
  m.def("quantise", [](nb::handle scaled, nb::handle codes, size_t n, int width) {
    double* points = output<double>(scaled, n * width);
    int8_t* out = output<int8_t>(codes, n * width);
    nb::gil_scoped_release unlocked;
    double worst = 0;
    for (size_t i = 0; i < n; ++i) worst = std::max(worst, quantise(points + i * width, width, out + i * width));
    return std::sqrt(worst);
  });
  m.def("quantise_fine", [](In<double> points, double scale, nb::handle codes, size_t width) {
    const size_t n = points.shape(0), dim = points.shape(1);
    int8_t* out = output<int8_t>(codes, n * std::max(width, dim));
    nb::gil_scoped_release unlocked;
    double worst = 0;
    for (size_t i = 0; i < n; ++i)
      worst = std::max(worst, fastest().fine_code(points.data() + i * dim, int(dim), scale, out + i * width));
    return std::sqrt(worst);
  });
  m.def("nearest", [](const std::string& isa, In<int8_t> codes, In<int8_t> centroids, nb::handle cells) {
    int32_t* out = output<int32_t>(cells, codes.shape(0));
    nb::gil_scoped_release unlocked;
    nearest_centroids(kernels_named(isa), codes.data(), codes.shape(0), centroids.data(),
                      int(centroids.shape(0)), int(centroids.shape(1)), out);
  });
  m.def("polytope_keys", [](const std::string& isa, In<int8_t> codes, In<int8_t> directions,
                            const std::vector<int>& blocks, nb::handle keys) {
    uint32_t* out = output<uint32_t>(keys, codes.shape(0) * directions.shape(0));
    nb::gil_scoped_release unlocked;
    polytope_keys(kernels_named(isa), codes.data(), codes.shape(0), int(codes.shape(1)), directions.data(),
                  int(directions.shape(0)), blocks, out);
  });
}

void bind_edges(nb::module_& m) {
  m.def("cosines", [](const OwnedTable& rows, Nodes src, Nodes dst, nb::handle cosines) {
    if (dst.size() != src.size()) throw std::invalid_argument("src and dst differ in length");
    double* out = output<double>(cosines, src.size());
    nb::gil_scoped_release unlocked;
    Cosines cosine(rows);
    for (size_t i = 0; i < src.size(); ++i) {
      if (i + 2 < src.size()) rows.prefetch(node_at(dst, i + 2, rows.count));
      out[i] = cosine(node_at(src, i, rows.count), node_at(dst, i, rows.count));
    }
  });
  nb::class_<Best>(m, "Best")
      .def(nb::init<size_t, size_t>())
      // `owners` ascends and names the node of each list.
      .def("offer",
           [](Best& best, const OwnedTable& rows, In<int64_t> owners, Nodes src, Nodes dst, In<float> weights) {
             Cosines cosine(rows);
             const int64_t *begin = owners.data(), *end = begin + owners.size();
             int64_t owner = -1;
             size_t list = 0;
             for (size_t i = 0; i < src.size(); ++i) {
               if (const int64_t node = node_at(src, i, rows.count); node != owner) {
                 list = std::lower_bound(begin, end, owner = node) - begin;
                 if (list >= best.lists() || begin[list] != node) throw std::out_of_range("a node has no list");
               }
               if (!best.tempts(list, weights.data()[i])) continue;
               const int64_t other = node_at(dst, i, rows.count);
               best.offer(list, {cosine(owner, other), other});
             }
           },
           Unlocked())
      .def("read", [](const Best& best, nb::handle sizes, nb::handle nodes, nb::handle cosines) {
        const size_t size = best.lists() * best.k();
        best.read(output<int64_t>(sizes, best.lists()), output<int64_t>(nodes, size), output<double>(cosines, size));
      });
}

}  // namespace

NB_MODULE(_cpu, m) {
  nb::set_leak_warnings(false);
  io::translate_os_errors();
  m.def("instruction_sets", [] {
    nb::list names;
    for (auto kernels = available_kernels(); *kernels; ++kernels) names.append((*kernels)->name);
    return names;
  });
  nb::class_<OwnedTable>(m, "Table")
      .def(nb::init<In<uint8_t>, int, int64_t, int64_t, int64_t>(), "pages"_a.none().noconvert(), "file"_a,
           "count"_a, "width"_a, "item_bytes"_a)
      .def("put", [](const OwnedTable& table, int file, In<int64_t> indices, In<uint8_t> rows) {
        if (rows.size() != indices.size() * table.row_bytes()) throw std::invalid_argument("wrong size");
        table.put(file, indices.data(), indices.size(), rows.data());
      }, Unlocked())
      .def("take", [](const OwnedTable& table, In<int64_t> indices, nb::handle rows) {
        uint8_t* out = output<uint8_t>(rows, indices.size() * table.row_bytes());
        nb::gil_scoped_release unlocked;
        for (size_t i = 0; i < indices.size(); ++i)
          if (uint64_t(indices.data()[i]) >= uint64_t(table.count)) throw std::out_of_range("no such row");
        table.take(indices.data(), indices.size(), out);
      });
  bind_join(m);
  bind_rows<float>(m);
  bind_rows<double>(m);
  bind_codes(m);
  bind_edges(m);
}
