// The stitcher, fed streams with no process behind them.
#include "stitch/stitcher.h"

#include <catch2/catch.hpp>
#include <random>

#include "views/values.h"

namespace {

using namespace stratrace;
using namespace std::string_literals;
using stitch::EventType;
using wire::End;
using wire::Kind;

// Script functions are named by capital letters and native ones by small letters, each with its letter as id.
// The result reads like "A( b( )b )A:unwound"; `*` marks an inferred entry.
class Stream : stitch::EventSink {
 public:
  Stream() {
    start(1);
    for (char letter = 'a'; letter <= 'f'; ++letter) {
      put(Kind::native_name, letter, {0}, {&letter, 1});
      put(Kind::script_name, std::toupper(letter), {0, 1},
          static_cast<char>(std::toupper(letter)) + "\0file"s);
    }
  }

  Stream& put(Kind kind, uint32_t id, std::initializer_list<uint64_t> words = {},
              std::string_view bytes = {}) {
    encoder_.put(kind, id, ++time_, words, bytes);
    return *this;
  }
  Stream& on(uint32_t thread) {
    encoder_.select(thread);
    return *this;
  }
  Stream& start(uint32_t thread, uint64_t token = 0) {
    return on(thread).put(Kind::thread_start, 0, {thread, thread, token}).put(Kind::image, 0, {1});
  }
  Stream& at(uint64_t time) {
    time_ = time;
    return *this;
  }
  Stream& script(char name) { return put(Kind::script_entry, name); }
  Stream& end(char name = 0, End how = End::returned) { return put(Kind::script_end, name, {wire::id(how)}); }
  Stream& call(char name, uint64_t slot) { return put(Kind::native_entry, name, {slot}); }
  Stream& back(uint64_t slot) { return put(Kind::native_return, wire::slot_tag(slot), {0}); }
  Stream& stack(wire::StackChange change, std::initializer_list<uint64_t> words) {
    return put(Kind::stack, wire::id(change), words);
  }

  std::string so_far() {
    encoder_.flush();
    return text_;
  }
  std::string whole() {
    encoder_.flush();
    stitcher_.finish();
    for (const auto& [lane, open] : lanes_) REQUIRE(open.empty());
    return text_;
  }

  std::set<uint64_t> ended_images;

 private:
  void image_ended(uint64_t image) override { REQUIRE(ended_images.insert(image).second); }
  void event(const stitch::Event& event) override {
    REQUIRE(event.time >= std::exchange(last_time_, event.time));
    std::vector<const stitch::Function*>& open = lanes_[event.lane];
    if (event.type == EventType::entry) {
      REQUIRE(event.depth == open.size());
      open.push_back(event.function);
      text_ += (event.inferred ? "*" : "") + event.function->name + "( ";
    } else if (event.type == EventType::end) {
      REQUIRE((!open.empty() && open.back() == event.function));
      open.pop_back();
      text_ += ")" + event.function->name +
               (event.end == End::returned ? "" : ":"s.append(views::name_of(event.end))) + " ";
    }
  }

  stitch::Stitcher stitcher_{*this};
  recording::BlockEncoder encoder_{stitcher_, 256};
  std::map<uint64_t, std::vector<const stitch::Function*>> lanes_;
  std::string text_;
  uint64_t time_ = 0;
  uint64_t last_time_ = 0;
};

}  // namespace

TEST_CASE("script events move outside the native functions that report them") {
  CHECK(Stream().call('a', 800).script('A').back(800).call('b', 800).end().back(800).whole() ==
        "a( )a A( b( )b )A ");
}

TEST_CASE("a script function is never drawn under one that has ended") {
  CHECK(Stream().script('A').call('a', 800).end('A', End::unwound).script('B').end().back(800).whole() ==
        "A( a( )a:suspended )A:unwound *a( B( )B )a ");
}

TEST_CASE("an end that names no open function is ignored") {
  CHECK(Stream().script('A').script('B').end('C').end('A').whole() == "A( B( )B )A ");
}

TEST_CASE("a call at a used return slot unwinds the old frame, unless it is a tail call") {
  CHECK(Stream().call('a', 800).call('b', 800 | wire::kTailCall).back(800).back(800).whole() ==
        "a( b( )b )a ");
  CHECK(Stream().call('a', 800).call('b', 400).call('c', 800).whole() ==
        "a( b( )b:unwound )a:unwound c( )c:open ");
}

TEST_CASE("a signal stack above the frames it interrupts does not unwind them") {
  Stream stream;
  stream.stack(wire::StackChange::signal_stack, {8000, 9000}).call('a', 800).call('b', 8800);
  CHECK(stream.stack(wire::StackChange::jumped, {400}).back(800).whole() == "a( b( )b:unwound )a ");
}

TEST_CASE("a forked child inherits its parent's frames as they were at the fork") {
  Stream stream;
  stream.script('A').put(Kind::fork, 0, {7}).end().script('B').end().start(2, 7).end();
  CHECK(stream.whole() == "A( )A B( )B *A( )A ");
}

TEST_CASE("threads are merged by time, and only behind the watermark") {
  Stream stream;
  stream.start(2).at(300).script('B').on(1).at(200).script('A').at(400).end();
  CHECK(stream.so_far().empty());
  CHECK(stream.at(350).put(Kind::watermark, 0).so_far() == "A( B( ");
  CHECK(stream.whole() == "A( B( )A )B:open ");
}

TEST_CASE("an image ends once no process runs it, or is about to") {
  Stream stream;
  stream.start(2).put(Kind::image, 0, {2}).put(Kind::fork, 0, {7}).put(Kind::thread_end, 0);
  stream.put(Kind::watermark, 0).on(0);
  for (uint64_t image = 1; image <= 1000; ++image) stream.put(Kind::module, 0, {image});
  stream.whole();
  CHECK(*stream.ended_images.begin() == 3);
  CHECK(stream.ended_images.size() > 700);
  CHECK(*stream.ended_images.rbegin() < 750);
}

TEST_CASE("whatever the records, the tree is balanced and in order") {
  std::mt19937_64 random(GENERATE(range(0, 40)));
  Stream stream;
  for (uint32_t thread = 2; thread < 5; ++thread) stream.start(thread);
  for (int i = 0; i < 2000; ++i) {
    const auto kind = static_cast<Kind>(1 + random() % (random() % 200 == 0 ? 31 : 15));
    const uint64_t slot = random() % 16 * 8;
    const uint32_t id = random() % 2 == 0 ? random() % 16 : (random() % 2 == 0 ? 'a' : 'A') + random() % 8;
    if (kind != Kind::select)
      stream.on(1 + random() % 4).put(kind, id, {slot, slot + random() % 64, random() % 3});
  }
  CHECK_FALSE(stream.whole().empty());
}
