#include "session/uprobes.h"

#include <thread>

namespace stratrace::session {

Uprobes::~Uprobes() {
  while (!attached_.empty()) forget(attached_.begin()->first);
}

bool Uprobes::attach(pid_t pid, const Site& site) {
  if (kernel_ == nullptr || !*site.module) return false;
  std::shared_ptr<void>& link = attached_[pid][{site.cookie, site.offset}];
  if (!link) {
    link = site.usdt ? kernel_->attach_usdt(pid, *site.module, site.offset, site.semaphore_offset, *site.usdt)
                     : kernel_->attach_uprobe(pid, *site.module, site.offset, site.cookie);
  }
  return link != nullptr;
}

bool Uprobes::add(uint64_t image, pid_t pid, const Site& site) {
  if (!attach(pid, site)) return false;
  images_[image].push_back(&sites_.try_emplace({site.cookie, site.offset}, site).first->second);
  return true;
}

void Uprobes::inherit(uint64_t image, pid_t child) {
  for (const Site* site : images_[image]) attach(child, *site);
}

void Uprobes::forget(pid_t pid) {
  // The kernel takes a grace period over removing each, which must not hold up the tracer's loop.
  if (auto process = attached_.extract(pid)) std::thread([links = std::move(process.mapped())] {}).detach();
}

}  // namespace stratrace::session
