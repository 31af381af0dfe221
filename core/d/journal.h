// What clauses record, laid out as dtrace(1) prints it. Speculations are held here too.
#pragma once

#include "d/firing.h"
#include "d/options.h"

namespace stratrace::d {

// The world outside the machine.
class Console {
 public:
  virtual ~Console() = default;
  virtual void print(std::string_view text) = 0;
  // A line for stderr.
  virtual void say(std::string_view line) = 0;
  virtual void run_command(const std::string& command) = 0;
  virtual void truncate_output() = 0;
};

class Journal {
 public:
  Journal(const Options& options, Console& console) : options_(options), console_(console) {}

  // What the running clause has recorded. Asking for it gives the clause a line.
  std::string& text() {
    record().has_line = true;
    return record().text;
  }
  void add_command(std::string command) {
    const size_t place = text().size();
    record().commands.emplace_back(place, std::move(command));
  }
  void speculate(uint64_t speculation) { record().speculation = speculation; }
  void resolve(uint64_t speculation, bool commit) { record().resolutions.emplace_back(speculation, commit); }
  // 0 if none is free.
  uint64_t new_speculation();

  [[nodiscard]] bool has_records() const { return count_ != 0; }
  // Returns whether the clause commits or discards, which must take effect before the next one runs.
  bool end_clause(const Enabling& enabling) {
    if (!std::exchange(open_, false)) return false;
    records_[count_ - 1].enabling = &enabling;
    return !records_[count_ - 1].resolutions.empty();
  }
  void abandon_clause() { count_ -= std::exchange(open_, false) ? 1 : 0; }
  void end_firing(const Firing& firing);
  // For the indentation: this lane has no more than `depth` frames.
  void frames_ended(uint64_t lane, uint32_t depth);

  // Prints all that is left, and then `last`.
  void finish(std::string_view last);
  void say(std::string_view line);
  void truncate();
  void flush();
  void count_drops(uint64_t count) { drops_ += count; }
  void report_drops();

 private:
  struct Record {
    const Enabling* enabling;
    std::string text;
    bool has_line;
    std::optional<uint64_t> speculation;
    std::vector<std::pair<size_t, std::string>> commands;  // Each is run at that place in the text.
    std::vector<std::pair<uint64_t, bool>> resolutions;
  };

  Record& record();
  void put_flow_label(std::string& out, const Firing& firing, const Probe& probe, bool first, bool last);
  void put_heading();
  void drop_oldest_lines();
  std::string* speculation(uint64_t id);

  const Options& options_;
  Console& console_;
  std::string out_;
  bool has_heading_ = false;
  std::vector<Record> records_;  // Of this firing; the first `count_` are in use.
  size_t count_ = 0;
  bool open_ = false;
  // For each lane, the entries that have been printed and have not ended. See put_flow_label().
  std::unordered_map<uint64_t, std::vector<uint32_t>> indents_;
  std::vector<std::optional<std::string>> speculations_;
  uint64_t speculated_bytes_ = 0;
  uint64_t drops_ = 0;
  uint64_t failed_speculations_ = 0;
  uint64_t speculative_drops_ = 0;
};

// "1 drop" or "2 drops".
std::string counted(uint64_t count, std::string_view noun);

}  // namespace stratrace::d
