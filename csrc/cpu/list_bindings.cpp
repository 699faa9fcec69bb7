// The bindings of leaves and local joins.
#include <nanobind/stl/tuple.h>

#include <numeric>

#include "bindings.hpp"
#include "links.hpp"

namespace graphbuild {
namespace {

using Keys = nb::ndarray<const int64_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

Lists lists_of(const Keys& keys, int64_t first, int used) {
  if (used > int(keys.shape(1)) || used > LONGEST_SHORTLIST) throw std::invalid_argument("the lists are too short");
  return {keys.data(), first, int64_t(keys.shape(0)), int(keys.shape(1)), used};
}

Members members_of(nb::handle from) {
  const auto codes = nb::cast<In<int8_t>>(from.attr("codes"), false);
  const auto lists = nb::cast<Keys>(from.attr("lists"), false);
  const int size = int(lists.shape(1));
  if (size % 8 || size > LONGEST_SHORTLIST || lists.shape(0) != codes.shape(0)) throw std::invalid_argument("no such shortlists");
  const auto number = [&](const char* name) { return nb::cast<int>(from.attr(name)); };
  return {codes.data(), output<int64_t>(from.attr("lists"), 0), int(codes.shape(1)), size, input<int32_t>(from.attr("slots")),
          input<float>(from.attr("lengths")), nb::cast<float>(from.attr("right_angle")), number("rest"), number("rest_weight"),
          uint32_t(number("stamp") & STAMPS)};
}

template <class T>
nb::ndarray<nb::numpy, T> fresh_array(size_t size) {
  T* values = new T[size];
  return {values, {size}, nb::capsule(values, [](void* memory) noexcept { delete[] static_cast<T*>(memory); })};
}

// Sorts the positions that have a role into each of their `fan` cells.
void group_members(const uint16_t* cells, const uint8_t* roles, size_t positions, size_t fan, int64_t* ends, size_t count,
                   uint32_t* members) {
  const auto each = [&](auto visit) {
    for (size_t position = 0; position < positions; ++position)
      for (size_t at = position * fan; roles[position] && at < (position + 1) * fan; ++at) {
        if (cells[at] >= count) throw std::out_of_range("no such cell");
        visit(ends[cells[at]], uint32_t(position) << ROLE_BITS | roles[position] | FRESH);
      }
  };
  std::fill_n(ends - 1, count + 1, 0);
  each([](int64_t& end, uint32_t) { ++end; });
  std::exclusive_scan(ends, ends + count, ends, int64_t(0));
  each([&](int64_t& end, uint32_t member) { members[end++] = member; });
}

std::vector<const int8_t*> rows_of(const In<int8_t>& codes) {
  std::vector<const int8_t*> rows(codes.shape(0));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = codes.data() + i * codes.shape(1);
  return rows;
}

}  // namespace

void bind_shortlists(nb::module_& m) {
  m.attr("NO_ENTRY") = NO_ENTRY, m.attr("LONGEST_SHORTLIST") = LONGEST_SHORTLIST, m.attr("LOTS") = Centres::LOTS;
  m.def("nearest_leaders", [](const std::string& isa, In<int8_t> codes, In<int8_t> leaders, int fan, nb::handle nearest) {
    uint16_t* out = output<uint16_t>(nearest, codes.shape(0) * fan);
    nb::gil_scoped_release unlocked;
    Router router(kernels_named(isa));
    router.lead(rows_of(leaders), int(leaders.shape(1))), router.route(rows_of(codes), fan, out);
  });
  m.def("meet", [](const std::string& isa, nb::handle all, In<uint32_t> members, In<int64_t> starts, int leaf, int fan) {
    const auto meetings = std::make_unique<Meetings>(kernels_named(isa), members_of(all), leaf, fan);
    nb::gil_scoped_release unlocked;
    meetings->run(members.data(), starts.data(), starts.size() - 1);
    return meetings->pairs;
  });
  m.def("group_members", [](In<uint16_t> cells, In<uint8_t> roles, nb::handle starts, nb::handle members) {
    const size_t count = nb::len(starts) - 1, fan = cells.shape(1);
    int64_t* ends = output<int64_t>(starts, count + 1) + 1;
    uint32_t* out = output<uint32_t>(members, cells.size());
    if (roles.size() != cells.shape(0)) throw std::invalid_argument("each position needs its roles");
    nb::gil_scoped_release unlocked;
    group_members(cells.data(), roles.data(), roles.size(), fan, ends, count, out);
  });
  m.def("claim_slots", [](In<uint32_t> members, In<int64_t> starts, nb::handle claimed, int64_t room) {
    const size_t positions = nb::len(claimed);
    bool* marks = output<bool>(claimed, positions);
    nb::gil_scoped_release unlocked;
    size_t tile = 0;
    for (const int64_t* at = starts.data(); tile + 1 < starts.size() && at[tile + 1] - at[tile] <= room; ++tile)
      for (int64_t i = at[tile]; i < at[tile + 1]; ++i) room -= !std::exchange(marks[members.data()[i] >> ROLE_BITS], true);
    return std::make_tuple(tile, room);
  });
  nb::class_<Centres>(m, "Centres").def(nb::init<uint32_t, uint32_t>());
  m.def("count_links", [](Keys keys, int used, Centres centres, nb::handle counts) {
    const int64_t positions = nb::len(counts);
    int32_t* out = output<int32_t>(counts, positions);
    nb::gil_scoped_release unlocked;
    count_links(lists_of(keys, 0, used), centres, out, positions);
  });
  m.def("reverse_links", [](Keys keys, int64_t start, int used, Centres centres, int64_t first, nb::handle ends, nb::handle reversed) {
    const size_t count = nb::len(ends), room = nb::len(reversed);
    uint32_t* places = output<uint32_t>(ends, count);
    int64_t* out = output<int64_t>(reversed, room);
    nb::gil_scoped_release unlocked;
    reverse_links(lists_of(keys, start, used), centres, first, count, places, out, room);
  });
  m.def("link_tiles", [](Keys keys, int64_t start, int used, Centres centres, In<uint32_t> ends, nb::handle reversed, int listed,
                         int64_t first_listed, uint32_t fresh) {
    const size_t count = keys.shape(0);
    if (!count || ends.size() != count || listed < used) throw std::invalid_argument("no such band");
    const size_t links = ends.data()[count - 1], more = links / TileRule::MOST_ROWS;
    int64_t* sources = output<int64_t>(reversed, links);
    auto members = fresh_array<uint32_t>(links + count * used + more * listed);
    auto starts = fresh_array<int64_t>(1 + count + more);
    size_t tiles;
    {
      nb::gil_scoped_release unlocked;
      const TileRule rule{listed, first_listed, fresh};
      starts.data()[0] = 0, tiles = link_tiles(lists_of(keys, start, used), centres, ends.data(), sources, rule, members.data(), starts.data() + 1);
    }
    return std::make_tuple(members, starts, tiles);
  });
}

}  // namespace graphbuild
