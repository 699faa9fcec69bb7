// An embedding from one feature: floats, integers, or a tensor from tf.io.serialize_tensor.
#pragma once

#include <cmath>
#include <utility>

#include "io/example.hpp"

namespace graphbuild::io {

constexpr uint64_t kMaxDimension = 65536;

// Values end to end: float32 until one needs more, and then all float64.
class Values {
 public:
  Buffer data;
  bool wide = false;

  size_t size() const { return data.size() / (wide ? 8 : 4); }
  void truncate(size_t count) { data.resize(count * (wide ? 8 : 4)); }

  void add_floats(Bytes packed) {
    if (!wide) return append(data, packed);
    for (size_t i = 0; i < packed.size(); i += 4) add_float(load<float>(&packed[i]));
  }
  void add_float(float value) {
    wide ? append_value<double>(data, value) : append_value(data, value);
  }
  void add_doubles(Bytes packed) {
    widen();
    append(data, packed);
  }
  void add_integer(double value) {
    if (double(float(value)) == value) return add_float(float(value));
    widen();
    append_value(data, value);
  }

 private:
  void widen() {
    if (std::exchange(wide, true)) return;
    add_floats(view(std::exchange(data, Buffer())));
  }
};

inline float from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? float(fraction + 1024) * float(1 << exponent) * 0x1p-25f
                                    : float(fraction) * 0x1p-24f;
  return bits >> 15 ? -size : size;
}

inline float from_bfloat16(uint16_t bits) {
  const uint32_t word = uint32_t(bits) << 16;
  return load<float>(reinterpret_cast<const char*>(&word));
}

// TensorProto {1: dtype, 2: Shape {2: repeated Axis {1: size}}, 4: content, 5: floats, 6: doubles}
struct Tensor {
  uint64_t dtype = 0, count = 1;
  int long_axes = 0;
  Bytes content;

  bool parse(Bytes message) {
    auto read_axis = [&](Bytes axis) {
      uint64_t size = 0;
      const bool sound = each_field(axis, [&](const Field& f) {
        if (f.tag == tag(1, kVarint)) size = f.number;
        return true;
      });
      long_axes += size > 1;
      return sound && !__builtin_mul_overflow(count, size, &count);
    };
    return each_field(message, [&](const Field& f) {
      if (f.tag == tag(1, kVarint)) dtype = f.number;
      if (f.tag == tag(4) || (f.tag == tag(5) && dtype == 1) || (f.tag == tag(6) && dtype == 2))
        content = f.bytes;
      return f.tag != tag(2) || each_child(f.bytes, 2, read_axis);
    });
  }

  // False unless the type is a real number's and the content has the size that the shape states.
  bool add_to(Values& values) const {
    switch (dtype) {
      case 1: return holds<float>() && (!fits() || (values.add_floats(content), true));
      case 2: return holds<double>() && (!fits() || (values.add_doubles(content), true));
      case 3: return add_integers<int32_t>(values);
      case 4: return add_integers<uint8_t>(values);
      case 5: return add_integers<int16_t>(values);
      case 6: return add_integers<int8_t>(values);
      case 9: return add_integers<int64_t>(values);
      case 14: return each<uint16_t>([&](uint16_t x) { values.add_float(from_bfloat16(x)); });
      case 17: return add_integers<uint16_t>(values);
      case 19: return each<uint16_t>([&](uint16_t x) { values.add_float(from_half(x)); });
      case 22: return add_integers<uint32_t>(values);
      case 23: return add_integers<uint64_t>(values);
      default: return false;
    }
  }

 private:
  bool fits() const { return count <= kMaxDimension; }

  template <class T>
  bool holds() const {
    return content.size() % sizeof(T) == 0 && content.size() / sizeof(T) == count;
  }
  template <class T, class Add>
  bool each(Add&& add) const {
    if (!holds<T>()) return false;
    for (size_t i = 0; fits() && i < count; ++i) add(load<T>(&content[i * sizeof(T)]));
    return true;
  }
  template <class T>
  bool add_integers(Values& values) const {
    return each<T>([&](T x) { values.add_integer(double(x)); });
  }
};

// A sink for `read_values` that adds to `values`. Past kMaxDimension it only counts.
struct EmbeddingSink {
  Values& values;
  const size_t start = values.size();
  Kind kind = kNoKind;
  uint64_t count = 0;
  Bytes string = {};

  void restart(Kind next) {
    kind = next, count = 0;
    values.truncate(start);
  }
  void bytes(Bytes value) { string = value, ++count; }
  void floats(Bytes packed) {
    if ((count += packed.size() / 4) <= kMaxDimension) values.add_floats(packed);
  }
  void integer(int64_t value) {
    if (++count <= kMaxDimension) values.add_integer(double(value));
  }
};

}  // namespace graphbuild::io
