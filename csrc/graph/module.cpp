// graphbuild.native._graph: the Parquet encoder for edges.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include "graph/parquet.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

template <typename T>
using Array = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename Node>
void bind(nb::module_& module, const char* name) {
  using Encoder = graphbuild::graph::ParquetEncoder<Node>;
  nb::class_<Encoder>(module, name)
      .def(nb::init<bool>(), "portable"_a = false)
      .def_static("bound", &Encoder::row_group_bound)
      .def(
          "row_group",
          [](Encoder& encoder, Array<const Node> src, Array<const Node> dst,
             Array<const float> weight, Array<uint8_t> out) {
            const size_t count = src.size();
            if (!count || dst.size() != count || weight.size() != count)
              throw nb::value_error("the columns are empty or of unequal length");
            if (out.size() < Encoder::row_group_bound(count))
              throw nb::value_error("the buffer is too small");
            nb::gil_scoped_release released;
            return encoder.put_row_group(src.data(), dst.data(), weight.data(), count, out.data());
          },
          "src"_a.noconvert(), "dst"_a.noconvert(), "weight"_a.noconvert(), "out"_a.noconvert())
      .def("footer", [](const Encoder& encoder, std::string_view created_by) {
        const auto bytes = encoder.footer(created_by);
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace

NB_MODULE(_graph, module) {
  bind<int32_t>(module, "Encoder32");
  bind<int64_t>(module, "Encoder64");
}
