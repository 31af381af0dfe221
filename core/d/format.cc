#include "d/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>
#include <ctime>

#include "d/arithmetic.h"
#include "support/text.h"

namespace stratrace::d {
namespace {

constexpr int kMaxWidth = 1 << 16;

bool is_one_of(char letter, std::string_view letters) { return letters.contains(letter); }

bool take(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

int take_number(const Location& where, std::string_view& text) {
  unsigned number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc::result_out_of_range || number > kMaxWidth)
    fail(where, "D_PRINTF_WIDTH", "a width or precision is over the limit of {}", kMaxWidth);
  text.remove_prefix(end - text.begin());
  return static_cast<int>(number);
}

void pad(std::string& out, const Conversion& conversion, std::string_view text) {
  const size_t padding = std::max<ptrdiff_t>(std::abs(conversion.width) - std::ssize(text), 0);
  const bool on_left = conversion.width < 0 || is_one_of('-', conversion.flags);
  if (!on_left) out.append(padding, ' ');
  out += text;
  if (on_left) out.append(padding, ' ');
}

template <typename Number>
void through_libc(std::string& out, const Conversion& conversion, std::string_view ending, Number number) {
  const std::string format = fmt::format("%{}*.*{}", conversion.flags, ending);
  const size_t start = out.size();
  const size_t room = std::abs(conversion.width) + std::max(conversion.precision, 0) + 400;
  out.resize(start + room);
  out.resize(start +
             snprintf(&out[start], room, format.c_str(), conversion.width, conversion.precision, number));
}

std::string with_commas(std::string digits) {
  const size_t first = digits.starts_with('-') ? 1 : 0;
  for (size_t at = digits.size(); at > first + 3; digits.insert(at, 1, ',')) at -= 3;
  return digits;
}

// As C would write it in a literal.
std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "\a\b\f\n\r\t\v\\\"";
  std::string out;
  for (const char c : text) {
    if (const size_t index = kSpecial.find(c); index != std::string_view::npos) {
      out += {'\\', "abfnrtv\\\""[index]};
    } else if (c < ' ' || c > '~') {
      out += c == '\0' ? "\\0" : fmt::format("\\{:03o}", static_cast<uint8_t>(c));
    } else {
      out += c;
    }
  }
  return out;
}

// Nothing, if it is no character.
std::string in_utf8(char32_t code) { return boost::locale::conv::utf_to_utf<char>(&code, &code + 1); }

std::string date_of(int64_t nanoseconds, const char* format) {
  const time_t seconds = nanoseconds / 1'000'000'000;
  tm parts{};
  char text[100];
  return {text, strftime(text, sizeof text, format, localtime_r(&seconds, &parts))};
}

}  // namespace

const char* Conversion::mismatch(const Type& type) const {
  if (wants_string()) return type.is(Type::Kind::string) ? nullptr : "char [] or string (or use stringof)";
  if (letter == 'k') return type.is(Type::Kind::stack) ? nullptr : "stack";
  if (is_one_of(letter, "aA"))
    return type.is_scalar() || type.is(Type::Kind::symbol) ? nullptr : "pointer or symbol";
  if (is_one_of(letter, "eEfgG")) return type.is(Type::Kind::floating) ? nullptr : "float or double";
  if (is_one_of(letter, "opxX")) return type.is_scalar() ? nullptr : "pointer or integer";
  return type.is(Type::Kind::integer) ? nullptr : "char, short, int, long, or long long";
}

Format::Format(const Location& where, std::string_view function, std::string_view text) {
  for (size_t percent = 0; (percent = text.find('%')) != std::string_view::npos;) {
    after += text.substr(0, percent);
    text.remove_prefix(percent + 1);
    if (take(text, '%')) {
      after += '%';
      continue;
    }
    Conversion& conversion = conversions.emplace_back(Conversion{std::exchange(after, {})});
    for (; !text.empty() && is_one_of(text[0], "#0-+ '@"); text.remove_prefix(1)) {
      conversion.of_aggregation |= text[0] == '@';
      if (text[0] != '@' && !is_one_of(text[0], conversion.flags)) conversion.flags += text[0];
    }
    conversion.takes_width = take(text, '*');
    conversion.width = take(text, '?') ? 16 : take_number(where, text);
    if (take(text, '.')) {
      conversion.takes_precision = take(text, '*');
      conversion.precision = take_number(where, text);
    }
    // An argument's size is known from its type.
    for (; !text.empty() && is_one_of(text[0], "@hlLjzt"); text.remove_prefix(1))
      conversion.of_aggregation |= text[0] == '@';
    if (text.starts_with("wc")) text.remove_prefix(1), conversion.letter = 'w';
    if (text.empty() || !is_one_of(text[0], "aAcCdeEfgGikopsSTuxXY")) {
      fail(where, "D_PRINTF_CONV", "{}( ) conversion #{} is not valid: %{}", function, conversions.size(),
           text.substr(0, text.starts_with('w') ? 2 : 1));
    }
    if (conversion.letter == 0) conversion.letter = text[0];
    text.remove_prefix(1);
  }
  after += text;
}

std::string Formatter::shown(std::string_view text) const {
  if (!literals_ || literals_->contains(text)) return std::string(text);
  std::string out;
  for (size_t end = 0; (end = text.find_first_of("\n\t")) != std::string_view::npos;
       text.remove_prefix(end + 1))
    out += printable(text.substr(0, end)) + text[end];
  return out + printable(text);
}

void Formatter::convert(std::string& out, const Conversion& conversion, Value value) const {
  if (value.type->is_text()) {
    const std::string_view text = value.text();
    if (value.type->is(Type::Kind::stack)) out += '\n';
    return pad(out, conversion,
               conversion.letter == 'S' ? escaped(text).substr(0, conversion.precision)
                                        : shown(text.substr(0, conversion.precision)));
  }
  const auto character = static_cast<char>(value.bits);
  const uint64_t bits = calculate(Operation::narrow_unsigned, value.bits, value.type->size * 8);
  const auto number = static_cast<int64_t>(value.bits);
  const bool is_signed = conversion.letter == 'i' || (conversion.letter == 'd' && value.type->is_signed);
  switch (conversion.letter) {
    case 'a':
    case 'A': return pad(out, conversion, fmt::format("{:#x}", bits));
    case 'c': return pad(out, conversion, shown({&character, 1}));
    case 'C': return pad(out, conversion, escaped({&character, 1}));
    case 'w': return pad(out, conversion, shown(in_utf8(bits)));
    case 'T': return pad(out, conversion, date_of(number, "%a, %d %b %Y %T %Z"));
    case 'Y': return pad(out, conversion, date_of(number, "%Y %b %e %T"));
    case 'p': return through_libc(out, conversion, "lx", bits);
    case 'o':
    case 'x':
    case 'X': return through_libc(out, conversion, std::string{'l', conversion.letter}, bits);
    case 'd':
    case 'i':
    case 'u': {
      const fmt::format_int digits = is_signed ? fmt::format_int(number) : fmt::format_int(bits);
      if (is_one_of('\'', conversion.flags)) return pad(out, conversion, with_commas(digits.str()));
      if (conversion.precision < 0 && (conversion.flags.empty() || conversion.flags == "-"))
        return pad(out, conversion, {digits.data(), digits.size()});
      const bool fits = is_signed || (conversion.letter == 'd' && number >= 0);
      return through_libc(out, conversion, fits ? "ld" : "lu", fits ? value.bits : bits);
    }
    default:
      return through_libc(out, conversion, {&conversion.letter, 1},
                          value.type->size == sizeof(float)
                              ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                              : std::bit_cast<double>(bits));
  }
}

void Formatter::print(std::string& out, const Format& format, std::span<const Value> values) const {
  const Value* next = values.data();
  const auto take_size = [&] { return std::clamp(static_cast<int>((next++)->bits), -kMaxWidth, kMaxWidth); };
  for (const Conversion& conversion : format.conversions) {
    out += conversion.before;
    if (!conversion.takes_width && !conversion.takes_precision) {
      convert(out, conversion, *next++);
      continue;
    }
    Conversion sized = conversion;
    if (sized.takes_width) sized.width = take_size();
    if (sized.takes_precision) sized.precision = std::max(take_size(), -1);
    convert(out, sized, *next++);
  }
  out += format.after;
}

void Formatter::print_plainly(std::string& out, Value value, int string_width) const {
  if (value.type->is(Type::Kind::stack)) {
    out += '\n' + shown(value.text());
  } else if (value.type->is_text()) {
    if (string_width != 0) out += "  ";
    pad(out, {.width = -string_width}, shown(value.text()));
  } else {
    // A char or a short is printed without its sign, and anything wider with it.
    const uint64_t size = value.type->size;
    const uint64_t bits =
        calculate(size < sizeof(int) ? Operation::narrow_unsigned : Operation::narrow, value.bits, size * 8);
    if (string_width != 0) out += ' ';
    const int width = size <= 2 ? static_cast<int>(2 * size + 1) : static_cast<int>(2 * size);
    pad(out, {.width = string_width != 0 ? width : 0}, std::to_string(static_cast<int64_t>(bits)));
  }
}

void print_bytes(std::string& out, std::string_view bytes) {
  constexpr size_t kRow = 16;
  out += "\n           ";
  for (size_t column = 0; column < kRow; ++column) out += fmt::format("  {:x}", column);
  out += "  0123456789abcdef\n";
  for (size_t offset = 0; offset < bytes.size(); offset += kRow) {
    std::string codes;
    std::string letters;
    for (const char c : bytes.substr(offset, kRow)) {
      codes += fmt::format(" {:02x}", static_cast<uint8_t>(c));
      letters += c < ' ' || c > '~' ? '.' : c;
    }
    out += fmt::format("{:10x}:{:48}  {}\n", offset, codes, letters);
  }
}

}  // namespace stratrace::d
