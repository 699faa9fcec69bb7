// Converts finite values between float32 and the narrower types in which rows are stored.
// Include it after code_kernels.hpp, in the same namespace.

inline float from_bits(uint32_t bits) { return load<float>(&bits); }
inline uint32_t bits_of(float value) { return load<uint32_t>(&value); }

// It has no branch, and no operand that a flush-to-zero mode would change.
inline float from_half(uint16_t half) {
  const uint32_t size = half & 0x7fff, tiny = size < 0x400;
  const float sign = from_bits(0x3f800000 | uint32_t(half & 0x8000) << 16);
  return sign * (from_bits((size << 13) + ((112 + tiny) << 23)) - from_bits(-tiny & 113 << 23));
}

// Right for the values that float16 holds, and finite for any.
inline uint16_t to_half(float value) {
  const uint32_t bits = bits_of(value), size = bits & 0x7fffffff, tiny = size < 113 << 23;
  const uint32_t raised = bits_of(from_bits(size) + from_bits(-tiny & 113 << 23));
  const uint32_t half = (raised >> 13) - ((112 + tiny) << 10);
  return uint16_t((half < 0x7bff ? half : 0x7bff) | (bits >> 16 & 0x8000));
}

// Adding 1.5 x 2^23 leaves a small whole number in the lowest bits.
inline uint8_t to_byte(float value) { return uint8_t(bits_of(value + 0x1.8p23f)); }

// Calls `visit` with a type's conversions to float32 and from it.
template <class Visit>
void with_type(Stored type, Visit visit) {
  const auto plain = [](auto value) { return float(value); };
  if (type == Stored::INT8) visit(plain, [](float value) { return int8_t(to_byte(value)); });
  if (type == Stored::UINT8) visit(plain, [](float value) { return to_byte(value); });
  if (type == Stored::FLOAT16) visit([](uint16_t half) { return from_half(half); }, [](float value) { return to_half(value); });
  if (type == Stored::BFLOAT16)
    visit([](uint16_t bits) { return from_bits(uint32_t(bits) << 16); }, [](float value) { return uint16_t(bits_of(value) >> 16); });
  if (type == Stored::FLOAT32) visit(plain, plain);
}

template <class Wide>
void widen_to(Stored type, const uint8_t* __restrict in, size_t count, Wide* __restrict out) {
  with_type(type, [=](auto up, auto down) {
    using Narrow = decltype(down(0.0f));
    for (size_t i = 0; i < count; ++i) out[i] = up(load<Narrow>(in + i * sizeof(Narrow)));
  });
}

void widen_values(Stored type, const uint8_t* in, size_t count, int item_bytes, void* out) {
  item_bytes == 4 ? widen_to(type, in, count, static_cast<float*>(out)) : widen_to(type, in, count, static_cast<double*>(out));
}

bool narrow_values(Stored type, const float* in, size_t count, uint8_t* out) {
  bool exact = false;
  with_type(type, [=, &exact](auto up, auto down) {
    uint32_t changed = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto value = down(in[i]);
      changed |= bits_of(up(value)) ^ bits_of(in[i]), store(out + i * sizeof value, value);
    }
    exact = !changed;
  });
  return exact;
}
