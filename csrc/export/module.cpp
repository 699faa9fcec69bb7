// graphbuild.native._export. Sizes and node numbers are checked here, so the headers trust theirs.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "export/adjacency.hpp"
#include "export/components.hpp"
#include "export/examples.hpp"
#include "export/greedy.hpp"
#include "export/tsv.hpp"
#include "io/os_errors.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace graphbuild::exports;

namespace {

template <class T>
using Out = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
template <class T>
using In = Out<const T>;
using Unlocked = nb::gil_scoped_release;

void require(bool holds) {
  if (!holds) throw std::out_of_range("an array has the wrong size or an impossible node");
}

void require_below(const In<int32_t>& nodes, size_t count, size_t limit) {
  require(nodes.size() == count);
  uint32_t highest = 0;
  const int32_t* node = nodes.data();
  for (size_t i = 0; i < count; ++i) highest = std::max(highest, uint32_t(node[i]));
  require(count == 0 || highest < limit);
}

Bytes view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes copy(Bytes bytes) { return nb::bytes(bytes.data(), bytes.size()); }
nb::str text(Bytes bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace"));
}

void bind_components(nb::module_& m) {
  m.def("unite", [](Out<int32_t> parent, In<int32_t> src, In<int32_t> dst) {
    Unlocked unlocked;
    require_below(src, src.size(), parent.size());
    require_below(dst, src.size(), parent.size());
    unite(parent.data(), src.data(), dst.data(), src.size());
  }, "parent"_a.noconvert(), "src"_a, "dst"_a);

  m.def("unite_small", [](Out<int32_t> parent, Out<int32_t> sizes, int32_t most, In<int32_t> src, In<int32_t> dst) {
    Unlocked unlocked;
    require(sizes.size() == parent.size());
    require_below(src, src.size(), parent.size());
    require_below(dst, src.size(), parent.size());
    unite_small(parent.data(), sizes.data(), most, src.data(), dst.data(), src.size());
  }, "parent"_a.noconvert(), "sizes"_a.noconvert(), "most"_a, "src"_a, "dst"_a);

  m.def("flatten", [](Out<int32_t> parent, Out<int32_t> sizes) {
    Unlocked unlocked;
    require(sizes.size() == parent.size());
    flatten(parent.data(), sizes.data(), parent.size());
  }, "parent"_a.noconvert(), "sizes"_a.noconvert());
}

// The ranks and the keys are trusted: `greedy.py` makes the ranks, and `hold_undecided` the keys.
void bind_greedy(nb::module_& m) {
  m.attr("WAITING") = int(kWaiting), m.attr("KEPT") = int(kKept), m.attr("DROPPED") = int(kDropped);

  m.def("hold_undecided", [](Out<uint8_t> fates, In<int32_t> ranks, In<int32_t> src,
                             In<int32_t> dst, uint64_t cut, Out<uint64_t> keys) {
    Unlocked unlocked;
    require(ranks.size() == fates.size() && keys.size() >= src.size());
    require_below(src, src.size(), fates.size());
    require_below(dst, src.size(), fates.size());
    return hold_undecided(fates.data(), ranks.data(), src.data(), dst.data(), src.size(), cut,
                          keys.data());
  }, "fates"_a.noconvert(), "ranks"_a, "src"_a, "dst"_a, "cut"_a, "keys"_a.noconvert());

  m.def("discard_decided", [](In<uint8_t> fates, Out<uint64_t> keys) {
    Unlocked unlocked;
    return discard_decided(fates.data(), keys.data(), keys.size());
  }, "fates"_a, "keys"_a.noconvert());

  m.def("drop_followers", [](Out<uint8_t> fates, In<uint64_t> keys, In<uint64_t> more) {
    Unlocked unlocked;
    drop_followers(fates.data(), keys.data(), keys.size(), more.data(), more.size());
  }, "fates"_a.noconvert(), "keys"_a, "more"_a);

  m.def("decide", [](Out<uint8_t> fates, In<uint64_t> keys, uint64_t cut) {
    Unlocked unlocked;
    return decide(fates.data(), fates.size(), keys.data(), keys.size(), cut);
  }, "fates"_a.noconvert(), "keys"_a, "cut"_a);
}

void bind_adjacency(nb::module_& m) {
  m.attr("ENTRY_BYTES") = sizeof(Entry);
  m.attr("STRENGTH_UNIT") = kStrengthUnit;

  m.def("count_nodes", [](Out<int64_t> counts, In<int32_t> nodes) {
    Unlocked unlocked;
    require_below(nodes, nodes.size(), counts.size());
    count_nodes(counts.data(), nodes.data(), nodes.size());
  }, "counts"_a.noconvert(), "nodes"_a);

  m.def("sum_weights", [](Out<int64_t> sums, In<int32_t> nodes, In<float> weight) {
    Unlocked unlocked;
    require_below(nodes, weight.size(), sums.size());
    sum_weights(sums.data(), nodes.data(), weight.data(), nodes.size());
  }, "sums"_a.noconvert(), "nodes"_a, "weight"_a);

  m.def("deal", [](In<int32_t> band_of, In<int64_t> bounds, Out<uint8_t> entries, Out<int64_t> held,
                   In<int32_t> rows, In<int32_t> columns, In<float> weight) {
    Unlocked unlocked;
    require(bounds.size() == held.size() + 1 && held.size() > 0);
    require(columns.size() == rows.size() && weight.size() == rows.size());
    const Hands hands{band_of.data(), band_of.size(), bounds.data(),
                      reinterpret_cast<Entry*>(entries.data()), held.data(),
                      int64_t(entries.size() / held.size() / sizeof(Entry))};
    return deal(hands, rows.data(), columns.data(), weight.data(), rows.size());
  }, "band_of"_a, "bounds"_a, "entries"_a.noconvert(), "held"_a.noconvert(), "rows"_a, "columns"_a,
     "weight"_a);

  m.def("sort_band", [](In<uint8_t> entries, In<int64_t> indptr, size_t first_row, size_t nodes,
                        In<double> scale, Out<uint64_t> keys, Out<int32_t> columns,
                        Out<float> weights) {
    Unlocked unlocked;
    const size_t rows = indptr.size() - 1, count = indptr.data()[rows] - indptr.data()[0];
    require(entries.size() == count * sizeof(Entry) && keys.size() == count);
    require(columns.size() == count && weights.size() == count && first_row + rows <= nodes);
    require(!scale.is_valid() || scale.size() == nodes);
    const Band band{indptr.data(), rows, first_row, nodes, scale.is_valid() ? scale.data() : nullptr};
    sort_band(band, reinterpret_cast<const Entry*>(entries.data()), keys.data(), columns.data(),
              weights.data());
  }, "entries"_a, "indptr"_a, "first_row"_a, "nodes"_a, "scale"_a.none(), "keys"_a.noconvert(),
     "columns"_a.noconvert(), "weights"_a.noconvert());
}

void bind_names(nb::module_& m) {
  nb::class_<Names>(m, "Names")
      .def(nb::init<>())
      .def("__len__", &Names::size)
      .def("__getitem__", [](const Names& names, size_t i) {
        require(i < names.size());
        return copy(names[i]);
      })
      .def_prop_ro("nbytes", &Names::bytes)
      .def_prop_ro("shortest", &Names::shortest)
      .def_prop_ro("longest", &Names::longest)
      .def("reserve", &Names::reserve)
      .def("count_shared", &Names::count_shared)
      .def("append_integers", [](Names& names, In<int64_t> ids) {
        for (size_t i = 0; i < ids.size(); ++i) names.append(Decimal(ids.data()[i]));
      })
      .def("append_strings", [](Names& names, In<uint8_t> bytes, In<int64_t> offsets) {
        const Bytes all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
        const int64_t* at = offsets.data();
        for (size_t i = 1; i < offsets.size(); ++i)
          names.append(all.substr(at[i - 1], at[i] - at[i - 1]));
      })
      .def("find_all", [](const Names& names, const Names& wanted, Out<int32_t> numbers) {
        require(numbers.size() == wanted.size());
        for (size_t i = 0; i < wanted.size(); ++i) numbers.data()[i] = names.find(wanted[i]);
      }, "wanted"_a, "numbers"_a.noconvert())
      .def("first_difference", [](const Names& names, const Names& other) {
        size_t i = 0;
        while (i < names.size() && i < other.size() && names[i] == other[i]) ++i;
        return i;
      })
      .def("order", [](const Names& names, Out<int32_t> numbers) {
        Unlocked unlocked;
        require(numbers.size() == names.size());
        names.order(numbers.data());
      }, "numbers"_a.noconvert());
}

void bind_tsv(nb::module_& m) {
  m.attr("LINE_OVERHEAD") = kLineOverhead;
  m.attr("MORE_DIGITS") = kMoreDigits;

  m.def("find_tsv_obstacle", [](const Names& names) -> std::pair<size_t, std::string> {
    for (size_t i = 0; i < names.size(); ++i)
      if (const char* obstacle = tsv_obstacle(names[i])) return {i, obstacle};
    return {0, ""};
  });

  m.def("format_edges", [](const Names& names, In<int32_t> src, In<int32_t> dst, In<double> weight,
                           bool both_ways, bool relative, Out<uint8_t> lines) {
    Unlocked unlocked;
    require_below(src, weight.size(), names.size());
    require_below(dst, weight.size(), names.size());
    const size_t most = (1 + both_ways) * (2 * names.longest() + kLineOverhead + kMoreDigits);
    char *first = reinterpret_cast<char*>(lines.data()), *out = first;
    for (size_t i = 0, count = src.size(); i < count; ++i) {
      require(std::fabs(weight.data()[i]) < 1e39 && out - first + most <= lines.size());
      out = put_edge(out, names[src.data()[i]], names[dst.data()[i]], weight.data()[i], both_ways,
                     relative);
    }
    return size_t(out - first);
  }, "names"_a, "src"_a, "dst"_a, "weight"_a, "both_ways"_a, "relative"_a, "lines"_a.noconvert());

  // Both return the offset that `parse_edges` does, and the edges.
  m.def("parse_edges", [](nb::bytes lines) {
    nb::list edges;
    const auto bad = parse_edges(view(lines), [&](Bytes source, Bytes target, double weight) {
      edges.append(nb::make_tuple(text(source), text(target), weight));
    });
    return std::make_pair(bad, edges);
  });

  // Each edge as (int32 source, int32 target, float64 weight), with -1 for an unknown ID.
  m.def("parse_links", [](const Names& names, nb::bytes lines) {
    Buffer links;
    const Bytes all = view(lines);
    size_t bad;
    {
      Unlocked unlocked;
      bad = parse_edges(all, [&](Bytes source, Bytes target, double weight) {
        graphbuild::io::append_value(links, names.find(source));
        graphbuild::io::append_value(links, names.find(target));
        graphbuild::io::append_value(links, weight);
      });
    }
    return std::make_pair(bad, copy(graphbuild::io::view(links)));
  });
}

void bind_packing(nb::module_& m) {
  m.attr("LINK_BYTES") = sizeof(Shortlists::Link);

  nb::class_<Shortlists>(m, "Shortlists")
      .def("__init__", [](Shortlists* self, size_t first_seed, In<int64_t> room, size_t limit) {
        new (self) Shortlists(first_seed, room.data(), room.size(), limit);
      })
      .def("offer", [](Shortlists& lists, In<int32_t> seeds, In<int32_t> neighbors,
                       In<double> weight, In<int32_t> ranks) {
        Unlocked unlocked;
        require(seeds.size() == weight.size());
        require_below(neighbors, weight.size(), ranks.size());
        for (size_t i = 0, count = seeds.size(); i < count; ++i)
          if (lists.holds(seeds.data()[i]))
            lists.offer(seeds.data()[i], {weight.data()[i], ranks.data()[neighbors.data()[i]]});
      });

  nb::class_<Examples>(m, "Examples")
      .def(nb::init<std::string, int>())
      .def_ro("names", &Examples::names)
      .def_ro("seeds", &Examples::seeds)
      .def_ro("records", &Examples::records)
      .def_ro("replaced", &Examples::replaced)
      .def_ro("own_weights", &Examples::own_weights)
      .def_prop_ro("problem", [](const Examples& examples) { return text(examples.problem); })
      .def_prop_ro("nbytes", &Examples::bytes)
      .def("index", [](Examples& examples, nb::bytearray block, bool labeled) {
        return examples.index({block.c_str(), block.size()}, labeled);
      })
      // Packs seeds from `seed` on, until `stop`, `enough` bytes or a record over `most` bytes.
      // Notes each one's neighbour count, and returns the next seed and the records.
      .def("pack", [](Examples& examples, Shortlists& lists, size_t seed, size_t stop,
                      In<int32_t> by_rank, Out<int64_t> counts, size_t enough, size_t most) {
        Buffer out;
        {
          Unlocked unlocked;
          require(by_rank.size() == examples.names.size() && counts.size() == examples.seeds);
          for (; seed < stop && out.size() < enough; ++seed) {
            require(lists.holds(seed) && seed < examples.seeds);
            const auto [links, count] = lists.best(seed);
            counts.data()[seed] = count;
            if (!examples.pack(seed, links, count, by_rank.data(), most, out)) break;
          }
        }
        return std::make_pair(seed, copy(graphbuild::io::view(out)));
      }, "lists"_a, "seed"_a, "stop"_a, "by_rank"_a, "counts"_a.noconvert(), "enough"_a, "most"_a);
}

}  // namespace

NB_MODULE(_export, m) {
  graphbuild::io::translate_os_errors();
  bind_components(m);
  bind_greedy(m);
  bind_adjacency(m);
  bind_names(m);
  bind_tsv(m);
  bind_packing(m);
}
