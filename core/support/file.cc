#include "support/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/error.h"

namespace stratrace {

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(name_, other.name_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

File File::open_for_reading(const std::string& path) {
  return File(checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), "read " + path), path);
}

File File::create_private(const std::string& path) {
  File file(checked(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), "write " + path),
            path);
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) return file;
  if ((status.st_mode & 077) != 0) checked(fchmod(file.descriptor(), 0600), "make " + path + " private");
  // ext4 writes a truncated file out at its next close, which costs nothing while it is empty.
  const File closed_at_once(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return file;
}

File File::duplicate(int descriptor, std::string name) {
  const int copy = checked(fcntl(descriptor, F_DUPFD_CLOEXEC, 3), "use " + name);
  return File(copy, std::move(name));
}

File File::in_memory(const char* name) {
  return File(checked(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory"), name);
}

size_t File::read(std::span<char> buffer) const {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t size = ::read(descriptor_, buffer.data() + done, buffer.size() - done);
    if (size == 0) break;
    if (size > 0 || errno != EINTR) done += checked(size, "read " + name_);
  }
  return done;
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t size = ::write(descriptor_, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(size);
    } else if (errno == EPIPE) {
      throw OutputClosed();
    } else if (errno ==
               EAGAIN) {  // The traced program shares the terminal or pipe, and made it non-blocking.
      pollfd writable{descriptor_, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      checked(size, "write " + name_);
    }
  }
}

Mapping::Mapping(int descriptor, size_t offset, size_t size, int protection, int flags) : size_(size) {
  void* data = mmap(nullptr, size, protection, descriptor < 0 ? flags | MAP_ANONYMOUS : flags, descriptor,
                    static_cast<off_t>(offset));
  checked(data == MAP_FAILED ? -1 : 0, "map memory");
  data_ = data;
}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace stratrace
