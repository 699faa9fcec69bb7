// NSL's edge list: `source<TAB>target[<TAB>weight]`, one line per direction.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "export/names.hpp"

namespace graphbuild::exports {

constexpr size_t kLineOverhead = 12;  // Two tabs, "-1.000000" and the newline.
constexpr size_t kMoreDigits = 38;    // That a float32 may have before its point.

// The same characters as "%f", for a value in float32's range.
inline char* put_weight(char* out, double value) {
  if (std::fabs(value) >= 9) {  // The point is put by hand, as "%f" takes the locale's.
    char exact[64];
    const int size = std::snprintf(exact, sizeof exact, "%.6f", value);
    out = std::copy_n(exact, std::strspn(exact, "-0123456789"), out);
    *out++ = '.';
    return std::copy_n(exact + size - 6, 6, out);
  }
  const double scaled = std::fabs(value) * 1e6;
  uint32_t micros = uint32_t(scaled + 0.5);
  // The product is rounded, so within a hair of a half only the exact conversion can decide.
  if (std::fabs(std::fabs(scaled - micros) - 0.5) < 1e-8) {
    char exact[16];
    std::snprintf(exact, sizeof exact, "%.6f", std::fabs(value));
    micros = 0;
    for (const char* c = exact; *c; ++c)
      if (*c >= '0' && *c <= '9') micros = micros * 10 + (*c - '0');
  }
  if (std::signbit(value)) *out++ = '-';
  for (int place = 7; place > 1; --place, micros /= 10) out[place] = char('0' + micros % 10);
  out[0] = char('0' + micros);
  out[1] = '.';
  return out + 8;
}

// Nine significant digits, which give a float32 back. The point is put by hand here too.
inline char* put_small_weight(char* out, double value) {
  char exact[32];
  const int size = std::snprintf(exact, sizeof exact, "%.8e", value);
  const char* fraction = std::strchr(exact, 'e') - 8;
  out = std::copy_n(exact, 1 + std::signbit(value), out);
  *out++ = '.';
  return std::copy(fraction, static_cast<const char*>(exact) + size, out);
}

inline char* put_field(char* out, std::string_view field, char end) {
  std::memcpy(out, field.data(), field.size());
  out[field.size()] = end;
  return out + field.size() + 1;
}

// With `relative`, a weight under 1 keeps its digits, as a distance or an inner product must.
inline char* put_edge(char* out, std::string_view a, std::string_view b, double weight, bool both_ways,
                      bool relative) {
  char digits[kLineOverhead + kMoreDigits];
  const bool small = relative && weight != 0 && std::fabs(weight) < 1;
  const std::string_view score(digits, (small ? put_small_weight : put_weight)(digits, weight) - digits);
  out = put_field(put_field(put_field(out, a, '\t'), b, '\t'), score, '\n');
  return both_ways ? put_field(put_field(put_field(out, b, '\t'), a, '\t'), score, '\n') : out;
}

inline bool is_utf8(std::string_view text) {
  for (size_t i = 0; i < text.size();) {
    const uint8_t lead = text[i++];
    if (lead < 0x80) continue;
    const int more = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
    if (lead < 0xC2 || lead > 0xF4 || i + more > text.size()) return false;
    uint32_t point = lead & (0x3F >> more);
    for (int k = 0; k < more; ++k, ++i) {
      if ((text[i] & 0xC0) != 0x80) return false;
      point = point << 6 | (text[i] & 0x3F);
    }
    const uint32_t least = more == 3 ? 0x10000 : more == 2 ? 0x800 : 0x80;
    if (point < least || point > 0x10FFFF || (point >> 11) == (0xD800 >> 11)) return false;
  }
  return true;
}

// Why a TSV reader would not give this ID back, or null if it would.
inline const char* tsv_obstacle(std::string_view id) {
  for (const char c : id) {
    if (c == '\t') return "holds a tab";
    if (c == '\n' || c == '\r') return "holds a line break";
    if (c == '\0') return "holds a zero byte";
  }
  if (id.empty()) return "is empty";
  // NSL's reader would keep the quote, and every other would take it for quoting.
  if (id.front() == '"') return "starts with a quote";
  if (id.substr(0, 3) == "\xEF\xBB\xBF") return "starts with a byte-order mark";
  return is_utf8(id) ? nullptr : "is not UTF-8 text";
}

inline bool parse_weight(std::string_view text, double& weight) {
  while (!text.empty() && text.front() == ' ') text.remove_prefix(1);
  while (!text.empty() && text.back() == ' ') text.remove_suffix(1);
  if (text.empty()) return false;
  if (text.front() == '+' && text.substr(1, 1) != "-") text.remove_prefix(1);
#ifdef __cpp_lib_to_chars
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), weight);
  const bool whole = error == std::errc() && stop == text.data() + text.size();
#else
  const std::string copy(text);
  char* stop;
  weight = std::strtod(copy.c_str(), &stop);
  const bool whole = !copy.empty() && stop == copy.c_str() + copy.size();
#endif
  return whole && !std::isnan(weight);
}

// Calls visit(source, target, weight) for each line that is not blank; later columns are ignored.
// Returns the offset of the first line that is not an edge, or text.size() if there is none.
template <class Visit>
size_t parse_edges(std::string_view text, Visit visit) {
  constexpr size_t none = std::string_view::npos;
  for (size_t start = 0, stop; start < text.size(); start = stop + 1) {
    stop = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, stop - start);
    if (line.find_first_not_of(" \t") == none) continue;
    const size_t first = line.find('\t');
    if (first == none) return start;
    const size_t second = line.find('\t', first + 1);
    const std::string_view source = line.substr(0, first);
    const std::string_view target = line.substr(first + 1, second - first - 1);
    const std::string_view third = second == none ? "1" : line.substr(second + 1);
    double weight;
    if (source.empty() || target.empty() || !parse_weight(third.substr(0, third.find('\t')), weight))
      return start;
    visit(source, target, weight);
  }
  return text.size();
}

}  // namespace graphbuild::exports
