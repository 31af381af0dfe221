// pprof's profile.proto, gzipped. A sample is a path, with its calls and its self time.
#define ZLIB_CONST
#include <zlib.h>

#include <protozero/pbf_writer.hpp>

#include "exports/formats.h"
#include "exports/paths.h"
#include "support/text.h"

namespace stratrace::exports {
namespace {

using protozero::pbf_writer;

// The schema's field numbers.
struct Profile {
  enum : uint8_t {
    sample_type = 1,
    sample = 2,
    mapping = 3,
    location = 4,
    function = 5,
    string_table = 6,
    time_nanos = 9,
    duration_nanos = 10,
    period_type = 11,
    period = 12,
    default_sample_type = 14,
  };
};
struct ValueType {
  enum : uint8_t { type = 1, unit = 2 };
};
struct Sample {
  enum : uint8_t { location_id = 1, value = 2 };
};
struct Mapping {
  enum : uint8_t { id = 1, has_functions = 7, has_filenames = 8, has_line_numbers = 9 };
};
struct Location {
  enum : uint8_t { id = 1, mapping_id = 2, line = 4 };
};
struct Line {
  enum : uint8_t { function_id = 1, line = 2 };
};
struct Function {
  enum : uint8_t { id = 1, name = 2, filename = 4, start_line = 5 };
};

class Gzip {
 public:
  explicit Gzip(File file) : file_(std::move(file)) {
    constexpr int kWithGzipHeader = 16;
    if (deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kWithGzipHeader, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { deflateEnd(&stream_); }

  void write(std::string_view bytes, bool last) {
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    do {
      char packed[1 << 16];
      stream_.next_out = reinterpret_cast<Bytef*>(packed);
      stream_.avail_out = sizeof packed;
      deflate(&stream_, last ? Z_FINISH : Z_NO_FLUSH);
      file_.write({packed, sizeof packed - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

 private:
  File file_;
  z_stream stream_{};
};

class Pprof final : public Paths {
 public:
  Pprof(File file, bool top_level) : Paths(top_level), out_(std::move(file)) {}

  void finish() override {
    write_header();
    const std::vector<CallTree::Node>& nodes = tree_.nodes();
    std::vector<uint32_t> locations(nodes.size());
    std::vector<uint32_t> stack;
    for (CallTree::Id id = 1; id < nodes.size(); ++id) {
      const CallTree::Node& node = nodes[id];
      locations[id] = location_of(node);
      stack.clear();
      for (CallTree::Id at = id; at != CallTree::kRoot; at = nodes[at].parent) stack.push_back(locations[at]);
      const bool wait = CallTree::is_wait(node);
      const uint64_t values[] = {wait ? 0 : node.calls, node.self, wait ? 0 : node.self};
      {
        pbf_writer sample(profile_, Profile::sample);
        sample.add_packed_uint32(Sample::location_id, stack.begin(), stack.end());
        sample.add_packed_uint64(Sample::value, values, values + (plan_.has_waits ? 3 : 2));
      }
      if (buffer_.size() > 1 << 16) out_.write(std::exchange(buffer_, {}), false);
    }
    out_.write(buffer_, true);
  }

 private:
  // Not while a message inside the profile is open.
  int64_t string(const std::string& text) {
    const auto [entry, added] = strings_.try_emplace(text, strings_.size());
    if (added) profile_.add_string(Profile::string_table, text);
    return entry->second;
  }

  void write_value_type(uint32_t field, const char* type, const char* unit) {
    const int64_t names[] = {string(type), string(unit)};
    pbf_writer message(profile_, field);
    message.add_int64(ValueType::type, names[0]);
    message.add_int64(ValueType::unit, names[1]);
  }

  void write_header() {
    string("");
    write_value_type(Profile::sample_type, "calls", "count");
    write_value_type(Profile::sample_type, "wall", "nanoseconds");
    if (plan_.has_waits) write_value_type(Profile::sample_type, "cpu", "nanoseconds");
    write_value_type(Profile::period_type, "wall", "nanoseconds");
    profile_.add_int64(Profile::period, 1);
    profile_.add_int64(Profile::default_sample_type, string("wall"));
    profile_.add_uint64(Profile::time_nanos, plan_.wall_clock_at_start);
    profile_.add_uint64(Profile::duration_nanos, duration_);
    // It tells a reader that there is nothing left to symbolize.
    pbf_writer mapping(profile_, Profile::mapping);
    for (const auto field :
         {Mapping::id, Mapping::has_functions, Mapping::has_filenames, Mapping::has_line_numbers})
      mapping.add_uint32(field, 1);
  }

  // A function and its one location have the same id.
  uint32_t location_of(const CallTree::Node& node) {
    const auto [entry, added] = locations_.try_emplace(node.function, locations_.size() + 1);
    const uint32_t id = entry->second;
    if (!added) return id;
    const int64_t name = string(label_of(node));
    const int64_t file = string(printable(node.function->file + node.function->module));
    {
      pbf_writer function(profile_, Profile::function);
      function.add_uint32(Function::id, id);
      function.add_int64(Function::name, name);
      function.add_int64(Function::filename, file);
      function.add_uint32(Function::start_line, node.function->line);
    }
    pbf_writer location(profile_, Profile::location);
    location.add_uint32(Location::id, id);
    location.add_uint32(Location::mapping_id, 1);
    pbf_writer line(location, Location::line);
    line.add_uint32(Line::function_id, id);
    line.add_uint32(Line::line, node.function->line);
    return id;
  }

  Gzip out_;
  std::string buffer_;
  pbf_writer profile_{buffer_};
  std::unordered_map<std::string, int64_t> strings_;
  std::unordered_map<const stitch::Function*, uint32_t> locations_;
};

}  // namespace

std::unique_ptr<stitch::EventSink> make_pprof(File file, const Source& source) {
  return std::make_unique<Pprof>(std::move(file), source.top_level);
}

}  // namespace stratrace::exports
