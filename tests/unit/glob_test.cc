#include "wire/glob.h"

#include <fnmatch.h>

#include <catch2/catch.hpp>
#include <random>

TEST_CASE("globs match as fnmatch's do") {
  const std::vector<std::string> elements = {"a", "b", ":", "*", "?", "[ab]", "[!a]", "[a-c]", "[]a]", "\\*"};
  const std::string letters = "abc:*]";
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string pattern;
    std::string text;
    for (size_t length = random() % 5; length != 0; --length) pattern += elements[random() % elements.size()];
    for (size_t length = random() % 6; length != 0; --length) text += letters[random() % letters.size()];
    CAPTURE(pattern, text);
    REQUIRE(stratrace::wire::glob_matches(pattern, text) == (fnmatch(pattern.c_str(), text.c_str(), 0) == 0));
  }
}
