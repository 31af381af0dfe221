#include "cli/reading.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "cli/commands.h"
#include "stitch/stitcher.h"
#include "support/text.h"

namespace stratrace::cli {
namespace {

using namespace std::chrono_literals;

class Progress : public recording::BlockSink {
 public:
  Progress(const File& file, recording::BlockSink& next) : file_(file), next_(next) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() override {
    if (shown_) fmt::print(stderr, kClearLine);
  }

  void take(const recording::Block& block) override {
    next_.take(block);
    const auto now = std::chrono::steady_clock::now();
    struct stat status{};
    if (now < due_ || fstat(file_.descriptor(), &status) != 0 || status.st_size == 0) return;
    due_ = now + 100ms;
    shown_ = true;
    fmt::print(stderr, "{}stratrace: reading {}: {}%", kClearLine, printable(base_name(file_.name())),
               100 * lseek(file_.descriptor(), 0, SEEK_CUR) / status.st_size);
  }

 private:
  static constexpr std::string_view kClearLine = "\r\x1b[K";

  const File& file_;
  recording::BlockSink& next_;
  std::chrono::steady_clock::time_point due_ = std::chrono::steady_clock::now() + 300ms;
  bool shown_ = false;
};

}  // namespace

// The two descriptors share their position, which is the progress.
Replay::Replay(const std::string& path)
    : file_(File::open_for_reading(path)), reader_(File::duplicate(file_.descriptor(), path)) {}

void Replay::into(stitch::EventSink& sink, bool progress, const std::function<void()>& then) {
  stitch::Stitcher stitcher(sink);
  std::optional<std::string> trouble;
  if (progress && isatty(STDERR_FILENO) != 0) {
    Progress shown(file_, stitcher);
    trouble = reader_.read_into(shown);
  } else {
    trouble = reader_.read_into(stitcher);
  }
  for (const std::string& note : stitcher.notes()) closing_lines_.push_back(printable(note));
  if (trouble) closing_lines_.push_back(printable(*trouble));
  stitcher.finish();
  if (then) then();
  for (const std::string& line : closing_lines_) say(line);
}

bool is_off_screen(const File& output) { return lseek(output.descriptor(), 0, SEEK_CUR) >= 0; }

// This process becomes the pager and a child carries on, so the shell waits for the one that has the
// terminal, whatever happens to the other.
void start_pager() {
  const char* chosen = std::getenv("PAGER");
  if (chosen != nullptr && *chosen == '\0') return;
  int ends[2];
  checked(pipe2(ends, O_CLOEXEC), "start the pager");
  const File reader(ends[0]);
  const File writer(ends[1]);
  if (checked(fork(), "start the pager") == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(writer.descriptor(), STDOUT_FILENO);
    if (isatty(STDERR_FILENO) != 0) dup2(writer.descriptor(), STDERR_FILENO);
    return;
  }
  dup2(reader.descriptor(), STDIN_FILENO);
  setenv("LESS", "FRSX", 0);
  checked(
      execl("/bin/sh", "sh", "-c", R"sh(eval "exec ${PAGER:-$(command -v less || echo more)}")sh", nullptr),
      "start the pager");
}

}  // namespace stratrace::cli
