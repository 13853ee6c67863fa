#include "io/json_view.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "io/json_file.h"

namespace lockstep::io {
namespace {

using Kind = JsonValue::Kind;

/// Each `take` consumes one construct, or returns false. The text ends in its only zero byte, which
/// no construct holds, so nothing reads past it.
class JsonScanner {
 public:
  JsonScanner(const std::string& text, std::vector<JsonValue>& values,
              std::deque<std::string>& unescaped)
      : at_(text.c_str()), values_(values), unescaped_(unescaped) {}

  bool take_document() { return take_value() && take_mark('\0'); }

 private:
  void skip_space() {
    while (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t') {
      ++at_;
    }
  }

  bool take(char wanted) {
    const bool found = *at_ == wanted;
    at_ += found ? 1 : 0;
    return found;
  }

  bool take_mark(char mark) {
    skip_space();
    return take(mark);
  }

  bool take_word(std::string_view word) {
    while (!word.empty() && take(word.front())) {
      word.remove_prefix(1);
    }
    return word.empty();
  }

  bool take_digits() {
    const char* start = at_;
    while (*at_ >= '0' && *at_ <= '9') {
      ++at_;
    }
    return at_ != start;
  }

  bool take_number() {
    take('-');
    if (!(take('0') || take_digits()) || (take('.') && !take_digits())) {
      return false;
    }
    if (take('e') || take('E')) {
      at_ += *at_ == '-' || *at_ == '+' ? 1 : 0;
      return take_digits();
    }
    return true;
  }

  /// After its opening quote.
  bool take_string() {
    const char* start = at_;
    bool plain = true;
    for (; *at_ != '"'; ++at_) {
      plain = plain && *at_ != '\\' && static_cast<unsigned char>(*at_) - 0x20U < 0x60U;
      at_ += *at_ == '\\' ? 1 : 0;
      if (*at_ == '\0') {
        return false;
      }
    }
    std::string_view text(start, at_++);
    if (!plain) {
      std::optional<std::string> decoded = parse_json_string({start - 1, at_});
      if (!decoded) {
        return false;
      }
      text = unescaped_.emplace_back(std::move(*decoded));
    }
    values_.push_back({text, 1, Kind::kString});
    return true;
  }

  bool take_children(char close) {
    if (take_mark(close)) {
      return true;
    }
    do {
      const bool has_key = close == ']' || (take_mark('"') && take_string() && take_mark(':'));
      if (!has_key || !take_value()) {
        return false;
      }
    } while (take_mark(','));
    return take(close);
  }

  /// `strict_json_text` has bounded the depth.
  bool take_value() {
    if (take_mark('"')) {
      return take_string();
    }
    const char* start = at_;
    const size_t index = values_.size();
    values_.emplace_back();
    const auto finish = [&](Kind kind, bool whole) {
      values_[index] = {{start, at_}, static_cast<uint32_t>(values_.size() - index), kind};
      return whole;
    };
    switch (*at_) {
      case '{':
        return finish(Kind::kObject, take('{') && take_children('}'));
      case '[':
        return finish(Kind::kArray, take('[') && take_children(']'));
      case 't':
        return finish(Kind::kBoolean, take_word("true"));
      case 'f':
        return finish(Kind::kBoolean, take_word("false"));
      case 'n':
        return finish(Kind::kNull, take_word("null"));
      default:
        return finish(Kind::kNumber, take_number());
    }
  }

  const char* at_;
  std::vector<JsonValue>& values_;
  std::deque<std::string>& unescaped_;
};

template <typename Number>
bool converts(std::string_view text, Number& number) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && stop == text.data() + text.size();
}

}  // namespace

const JsonValue* JsonValue::find(std::string_view key) const {
  const JsonValue* found = nullptr;
  for (const JsonValue* name = first_child(); name != next(); name = name->next()->next()) {
    found = name->text == key ? name->next() : found;
  }
  return found;
}

double JsonValue::number() const {
#ifdef __cpp_lib_to_chars  // Apple's library converts only integers
  if (double value = 0; converts(text, value)) {
    return value;
  }
#endif
  return std::strtod(std::string(text).c_str(), nullptr);  // out of range, it is zero or infinite
}

std::optional<int64_t> JsonValue::integer() const {
  constexpr double kExactInDouble = 0x1p53;
  if (int64_t value = 0; converts(text, value)) {
    return value;
  }
  if (uint64_t value = 0; converts(text, value)) {
    return static_cast<int64_t>(value);  // a seed may use all 64 bits
  }
  const double value = number();
  if (std::abs(value) <= kExactInDouble && value == std::trunc(value)) {
    return static_cast<int64_t>(value);
  }
  return std::nullopt;
}

JsonView::JsonView(std::string bytes, const std::filesystem::path& source)
    : text_(strict_json_text(std::move(bytes), source)) {
  values_.reserve(text_.size() / 12);  // about what a manifest needs
  if (!JsonScanner(text_, values_, unescaped_).take_document()) {
    refuse_json(text_, source);
  }
}

}  // namespace lockstep::io
