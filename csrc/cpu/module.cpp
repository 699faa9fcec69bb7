// graphbuild.native._cpu: the bindings.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <stdexcept>
#include <string>

#include "best.hpp"
#include "bindings.hpp"
#include "codes.hpp"
#include "io/os_errors.hpp"
#include "join.hpp"
#include "runs.hpp"
#include "scores.hpp"

using namespace graphbuild;

namespace {

// A join, with the Python objects whose arrays and tables it is walking.
struct OwnedJoin : Join {
  using Join::Join;
  nb::object space, tiles;
};

Groups groups_of(nb::handle groups) {
  return {input<int64_t>(groups.attr("nodes")), input<int64_t>(groups.attr("starts")),
          input<int32_t>(groups.attr("cells")), int64_t(nb::len(groups)),
          table_of(groups.attr("codes")),       table_of(groups.attr("rows")),
          table_of(groups.attr("fine"))};
}

Metric metric_of(nb::handle metric) {
  const auto number = [&](const char* name) { return nb::cast<double>(metric.attr(name)); };
  const auto kind = Metric::Kind(nb::cast<int64_t>(metric.attr("kernel")));
  return {kind, number("unit"), number("absolute_error"), number("relative_error"), nb::cast<double>(metric.attr("usual").attr("unit"))};
}

Rounding rounding_of(nb::handle codes) {
  return {nb::cast<double>(codes.attr("scale")), nb::cast<double>(codes.attr("error"))};
}

Tiles tiles_of(nb::handle space, nb::handle from) {
  Tiles tiles;
  tiles.rows = table_of(space.attr("rows")), tiles.codes = table_of(space.attr("codes"));
  tiles.left = groups_of(from.attr("left")), tiles.right = groups_of(from.attr("right"));
  tiles.first = input<int64_t>(from.attr("first")), tiles.last = input<int64_t>(from.attr("last"));
  tiles.step = nb::cast<int64_t>(from.attr("step"));
  tiles.directed = nb::cast<bool>(from.attr("directed")), tiles.scored = nb::cast<bool>(from.attr("scored"));
  tiles.threshold = nb::cast<double>(from.attr("threshold"));
  const nb::object usual = space.attr("usual");
  tiles.limit = nb::cast<int32_t>(usual.attr("limit")(tiles.threshold));
  tiles.best = nb::cast<size_t>(from.attr("best"));
  tiles.floors = input<float>(from.attr("floors"));
  tiles.shortlist = nb::cast<size_t>(from.attr("shortlist"));
  tiles.rounding = rounding_of(space), tiles.metric = metric_of(space.attr("metric"));
  tiles.shortness = input<uint8_t>(space.attr("metric").attr("shortness"));
  tiles.kinds = input<uint8_t>(space.attr("metric").attr("kinds"));
  if (const nb::object fine = space.attr("fine"); !fine.is_none()) {
    tiles.fine = table_of(fine.attr("codes")), tiles.fine_rounding = rounding_of(fine);
    tiles.fine_limit = nb::cast<int32_t>(usual.attr("fine_limit")(tiles.threshold));
  }
  if (const nb::object labels = space.attr("labels"); !labels.is_none()) {
    tiles.labels = table_of(labels.attr("keys"));
    tiles.within = nb::cast<bool>(labels.attr("within")), tiles.across = nb::cast<bool>(labels.attr("across"));
  }
  if (tiles.shortlist && !(tiles.best && tiles.right.fine && tiles.metric.kind != Metric::DOT))
    throw std::invalid_argument("a shortlist needs fine codes that rank the pairs");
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
      squares[i] = fastest().centred_unit(rows.data() + i * dim, int(dim), sizeof(T), centre.data(), out + i * dim);
  });
}

void bind_codes(nb::module_& m) {
  m.def("quantise", [](In<double> points, double scale, nb::handle codes) {
    const size_t n = points.shape(0), width = points.shape(1);
    if (width % 16) throw std::invalid_argument("a code's width must be a multiple of 16");
    int8_t* out = output<int8_t>(codes, n * width);
    nb::gil_scoped_release unlocked;
    double worst = 0;
    for (size_t i = 0; i < n; ++i) worst = std::max(worst, fastest().quantise(points.data() + i * width, int(width), scale, out + i * width));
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
  m.def("margins", [](In<int8_t> codes, In<int8_t> centroids, size_t own, nb::handle least) {
    if (own >= centroids.shape(0) || codes.shape(1) != centroids.shape(1)) throw std::invalid_argument("no such centroid");
    int32_t* out = output<int32_t>(least, centroids.shape(0));
    nb::gil_scoped_release unlocked;
    margins(fastest(), codes.data(), codes.shape(0), centroids.data(), int(centroids.shape(0)), int(own), int(codes.shape(1)), out);
  });
  m.def("add_codes", [](In<int8_t> codes, In<int32_t> cells, nb::handle sums) {
    const size_t count = nb::len(sums), width = codes.shape(1);
    int32_t* out = output<int32_t>(sums, count * width);
    nb::gil_scoped_release unlocked;
    for (size_t i = 0; i < std::min(codes.shape(0), cells.size()); ++i) {
      if (size_t(cells.data()[i]) >= count) throw std::out_of_range("no such cell");
      add_code(codes.data() + i * width, int(width), out + cells.data()[i] * width);
    }
  });
  m.def("polytope_keys", [](const std::string& isa, In<int8_t> codes, In<int8_t> directions,
                            const std::vector<int>& blocks, nb::handle keys) {
    uint32_t* out = output<uint32_t>(keys, codes.shape(0) * directions.shape(0));
    nb::gil_scoped_release unlocked;
    polytope_keys(kernels_named(isa), codes.data(), codes.shape(0), int(codes.shape(1)), directions.data(),
                  int(directions.shape(0)), blocks, out);
  });
}

// The lists of some ascending nodes, with the rows that settle near ties.
struct OwnedBest : Best {
  OwnedBest(nb::handle space, In<int64_t> owners, size_t k)
      : Best(metric_of(space.attr("metric")), owners.size(), k), owners(owners), table(space.attr("rows")),
        scores(metric_of(space.attr("metric")), table_of(table)) {}

  In<int64_t> owners;
  nb::object table;
  Scores scores;
};

void bind_edges(nb::module_& m) {
  m.def("scores", [](nb::handle metric, nb::handle table, Nodes src, Nodes dst, nb::handle scores) {
    if (dst.size() != src.size()) throw std::invalid_argument("src and dst differ in length");
    double* out = output<double>(scores, src.size());
    Scores score(metric_of(metric), table_of(table));
    nb::gil_scoped_release unlocked;
    score.of_pairs(src, dst, out);
  });
  m.def("rough_scores", [](nb::handle from, nb::handle table, In<int64_t> some, In<int64_t> others, nb::handle scores) {
    float* out = output<float>(scores, some.size() * others.size());
    const Metric metric = metric_of(from);
    const Table rows = table_of(table);
    if (!rows.sparse) throw std::invalid_argument("the rows are not sparse");
    nb::gil_scoped_release unlocked;
    rough_scores(metric, *rows.sparse, some, others, out);
  });
  m.def("fold", [](nb::handle table, In<int64_t> nodes, double scale, size_t width, nb::handle codes) {
    int8_t* out = output<int8_t>(codes, nodes.size() * width);
    const Table rows = table_of(table);
    if (!rows.sparse) throw std::invalid_argument("the rows are not sparse");
    nb::gil_scoped_release unlocked;
    fold(*rows.sparse, nodes.data(), nodes.size(), scale, width, out);
  });
  m.def("unpack_runs", [](In<uint32_t> runs, In<uint8_t> lows, In<int64_t> left, In<int64_t> right, bool directed,
                          nb::handle src, nb::handle dst) {
    const auto unpack = [&](auto* from, auto* to) {
      nb::gil_scoped_release unlocked;
      unpack_runs(reinterpret_cast<const Run*>(runs.data()), runs.size() / 3, lows.data(), lows.size(),
                  {left.data(), left.size()}, {right.data(), right.size()}, directed, from, to);
    };
    if (nb::cast<Nodes>(src).itemsize() == 4) unpack(output<int32_t>(src, lows.size()), output<int32_t>(dst, lows.size()));
    else unpack(output<int64_t>(src, lows.size()), output<int64_t>(dst, lows.size()));
  });
  nb::class_<OwnedBest>(m, "Best")
      .def(nb::init<nb::handle, In<int64_t>, size_t>())
      .def_ro("held", &Best::held)
      .def("offer",
           [](OwnedBest& best, Nodes src, Nodes dst, In<float> weights) {
             const int64_t *begin = best.owners.data(), *end = begin + best.owners.size(), count = best.scores.rows.count;
             const int64_t* owner = nullptr;
             for (size_t i = 0; i < src.size(); ++i) {
               if (const int64_t node = node_at(src, i, count); !owner || node != *owner) {
                 owner = std::lower_bound(begin, end, node);
                 if (owner == end || *owner != node) throw std::out_of_range("a node has no list");
               }
               const auto score = [&](int64_t other) { return best.scores(*owner, other); };
               best.offer(owner - begin, {node_at(dst, i, count), weights.data()[i]}, score);
             }
           },
           Unlocked())
      .def("read", [](OwnedBest& best, nb::handle all_sizes, nb::handle all_nodes, nb::handle all_weights) {
        int64_t *sizes = output<int64_t>(all_sizes, best.owners.size()), *nodes = output<int64_t>(all_nodes, best.held);
        float* weights = output<float>(all_weights, best.held);
        nb::gil_scoped_release unlocked;
        for (size_t list = 0; list < best.owners.size(); ++list) {
          const auto& entries = best.rank(list, 0, [&](int64_t other) { return best.scores(best.owners.data()[list], other); });
          sizes[list] = int64_t(entries.size());
          for (const Best::Neighbor& entry : entries) *nodes++ = entry.node, *weights++ = entry.weight;
        }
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
  bind_table(m);
  bind_join(m);
  bind_rows<float>(m);
  bind_rows<double>(m);
  bind_codes(m);
  bind_edges(m);
  bind_shortlists(m);
}
