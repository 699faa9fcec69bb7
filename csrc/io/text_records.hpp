// Finds the records of a text file without parsing them, so that threads can share the file.
#pragma once

#include <algorithm>

#include "io/bytes.hpp"

namespace graphbuild::io {

struct TextSyntax {
  char newline, delimiter;
  bool quoted;  // Whether a field in double quotes may hold newlines, as in RFC 4180.
};

class TextRecords {
 public:
  // With `last`, no text follows.
  TextRecords(Bytes text, TextSyntax syntax, bool last) : text_(text), is_(syntax), last_(last) {}

  // Appends the start and stop of each whole record that holds anything. Returns the last stop.
  size_t find(std::vector<int64_t>& bounds) const {
    size_t start = 0;
    for (size_t stop; start < text_.size() && (stop = stop_of(start)) != kUnknown; start = stop) {
      const auto is_blank = [&](char c) {
        return c == is_.delimiter || c == ' ' || c == '\t' || c == '\r' || c == '\n';
      };
      if (!std::all_of(&text_[start], text_.data() + stop, is_blank) && !is_fence(start, stop))
        bounds.insert(bounds.end(), {int64_t(start), int64_t(stop)});
    }
    return start;
  }

 private:
  static constexpr size_t kUnknown = Bytes::npos;  // It depends on the text that follows.

  // Markdown's ``` or ```csv, around text that was pasted.
  bool is_fence(size_t start, size_t stop) const {
    const Bytes line = text_.substr(start, stop - start);
    return line.substr(0, 3) == "```" &&
           line.find_first_not_of("abcdefghijklmnopqrstuvwxyz\r\n", 3) == Bytes::npos;
  }

  size_t line_stop(size_t at) const {
    const size_t newline = text_.find(is_.newline, at);
    return newline != Bytes::npos ? newline + 1 : last_ ? text_.size() : kUnknown;
  }

  size_t stop_of(size_t start) const {
    size_t stop = line_stop(start), at = start;
    while (is_.quoted && stop != kUnknown) {
      if ((at = text_.substr(0, stop).find('"', at)) == Bytes::npos) break;
      at = at == start || text_[at - 1] == is_.delimiter ? after_quoted(at) : at + 1;
      if (at == kUnknown) return kUnknown;
      if (at >= stop) stop = line_stop(at);
    }
    return stop;
  }

  // A quote whose partner does not end a field is plain text, or it would swallow the next records.
  size_t after_quoted(size_t opening) const {
    for (size_t at = opening + 1; (at = text_.find('"', at)) != Bytes::npos; at += 2) {
      if (at + 1 == text_.size()) return last_ ? at + 1 : kUnknown;
      const char next = text_[at + 1];
      if (next == is_.delimiter || next == '\r' || next == '\n') return at + 1;
      if (next != '"') return opening + 1;
    }
    return last_ ? opening + 1 : kUnknown;
  }

  Bytes text_;
  TextSyntax is_;
  bool last_;
};

}  // namespace graphbuild::io
