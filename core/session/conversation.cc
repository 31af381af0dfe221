#include "session/conversation.h"

#include <algorithm>
#include <filesystem>

#include "session/installation.h"
#include "support/error.h"
#include "support/text.h"

namespace stratrace::session {
namespace {

using wire::Ask;
using wire::Order;

// A few patches may meet someone else's breakpoints. More means that the file is not what was loaded.
constexpr size_t kMaxUntouchable = 64 * patcher::kJumpSize;

std::span<const uint64_t> words_in(std::string_view payload) {
  return {reinterpret_cast<const uint64_t*>(payload.data()), payload.size() / sizeof(uint64_t)};
}

std::string shell_word(std::string_view text) {
  const std::string word = printable(text);
  return word.find_first_of(" \"$&()*;<>?[\\`|") == std::string::npos ? word : "'" + word + "'";
}

Response order(Order what, std::array<uint64_t, 4> words = {}) {
  Response response;
  response.reply = {.order = what, .words = {words[0], words[1], words[2], words[3]}};
  return response;
}

}  // namespace

void Arrival::Announcement::set(Arrival* arrival) {
  const std::scoped_lock lock(control_.mutex);
  control_.arrival = arrival;
}

std::optional<Response> Conversation::answer(const wire::Request& request, std::string_view payload,
                                             File file) {
  const std::scoped_lock lock(control_.mutex);
  const wire::Rendezvous& rendezvous = control_.settings.rendezvous;
  if (request.version != wire::kProtocolVersion) {
    control_.goals.notes.add(
        "not traced: process {}, whose agent is of another version of Stratrace; restart it",
        std::to_string(peer_));
    return std::nullopt;
  }
  if (!joined_) {
    joined_ = request.ask == Ask::join &&
              ((request.words[0] ^ rendezvous.token[0]) | (request.words[1] ^ rendezvous.token[1])) == 0;
    return joined_ ? std::optional(Response()) : std::nullopt;
  }
  switch (request.ask) {
    case Ask::library: return Response{{}, {}, {control_.agent.descriptor()}, {}};
    case Ask::hello: return greet(request, payload);
    case Ask::pid: return order(Order::done, {static_cast<uint64_t>(peer_)});
    case Ask::inherit: control_.uprobes.inherit(request.words[0], peer_); return Response();
    case Ask::adapter: return hand_over_adapter(request.words[0]);
    case Ask::failed:
      control_.goals.notes.add("script layer not traced: the adapter could not be loaded: {}",
                               printable(payload.substr(0, 300)));
      return Response();
    case Ask::divert:
      for (auto words = words_in(payload); words.size() >= 2 && diversions_.size() < 64;
           words = words.subspan(2))
        diversions_.push_back({words[0], words[1]});
      return Response();
    case Ask::module:
      if (request.words[0] >= control_.images.size()) return std::nullopt;
      return meet_module(request, payload, std::move(file));
    default: break;
  }
  if (!planner_) return std::nullopt;
  if (request.ask == Ask::resolved) {
    take_resolved(words_in(payload));
    return order_reserve();
  }
  if (plan_ == nullptr || !plan_->patches) return std::nullopt;
  return request.ask == Ask::reserved ? order_install(request.words[0])
                                      : conclude(request.words[0], words_in(payload));
}

Response Conversation::greet(const wire::Request& request, std::string_view arguments) {
  wire::Settings settings = control_.settings;
  settings.image = control_.images.size();
  settings.pid = peer_;
  const auto& words = request.words;
  control_.images.push_back({{words[0], words[1], words[2], words[3]},
                             std::string(base_name(arguments.substr(0, arguments.find('\0')))),
                             {}});
  Response response{{}, std::string(bytes_of(settings)), {control_.arena}, {}};
  if (control_.kernel_pressure >= 0) response.descriptors.push_back(control_.kernel_pressure);
  return response;
}

std::optional<Response> Conversation::hand_over_adapter(uint64_t number) {
  const std::filesystem::path* path =
      control_.goals.adapters != nullptr ? control_.goals.adapters->path(number) : nullptr;
  if (path == nullptr) return std::nullopt;
  File library = File::open_for_reading(*path);
  return Response{{}, *path, {library.descriptor()}, std::move(library)};
}

Response Conversation::meet_module(const wire::Request& request, std::string_view path, File file) {
  auto role = static_cast<wire::ModuleRole>(request.words[3]);
  image_ = request.words[0];
  placement_ = {request.words[1], 0, image()->gates, {}};
  file_ = std::make_shared<File>(std::move(file));
  planner_ = nullptr;
  plan_ = nullptr;
  particulars_ = {};
  try {
    if (arrival() != nullptr) {
      role = take_surveyed(request.words[2]).role;
    } else {
      planner_ = planner_for(path, role);
    }
  } catch (const std::runtime_error& error) {
    return give_up(error.what());
  }
  const elf::ElfFile& module = planner_->file();
  if (placement_.load_bias + module.dynamic_section() != request.words[2])
    return give_up("its file is not the one that was loaded");
  const elf::Extent extent{placement_.load_bias + module.extent().start,
                           placement_.load_bias + module.extent().end};
  control_.on_module({image_, placement_.load_bias, extent.start, extent.end, wire::id(role)},
                     path_ + '\0' + module.identity());
  if (role == wire::ModuleRole::agent || role == wire::ModuleRole::adapter) return order(Order::done);

  if (planner_->interpreter() && !planner_->adapter()) note_missing_adapter();
  for (probes::Candidate stray : strays_) {
    if (stray.address < extent.start || stray.address >= extent.end) continue;
    stray.address -= placement_.load_bias;
    particulars_.resolved.push_back(std::move(stray));
  }
  for (const auto& [function, wrapper] : diversions_) {
    if (function < extent.start || function >= extent.end) continue;
    particulars_.diverted.push_back(function - placement_.load_bias);
    placement_.wrappers.push_back(wrapper);
  }
  if (planner_->ifuncs().empty()) return order_reserve();
  Response response = order(Order::resolve);
  for (const probes::Candidate& ifunc : planner_->ifuncs())
    response.payload += bytes_of(placement_.load_bias + ifunc.address);
  return response;
}

std::shared_ptr<probes::ModulePlanner> Conversation::planner_for(std::string_view path,
                                                                 wire::ModuleRole role) {
  const File& file = role == wire::ModuleRole::agent ? control_.agent : *file_;
  path_ = path;
  if (role == wire::ModuleRole::vdso) return control_.planners.for_vdso();
  if (!file) throw Error("its file cannot be opened");
  path_ = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.descriptor()));
  if (role != wire::ModuleRole::library) return control_.planners.for_own_file(file);
  if (path.empty()) control_.images[image_].executable = path_;
  return control_.planners.for_module(file, path, path_, image()->program);
}

const attach::SurveyedModule& Conversation::take_surveyed(uint64_t dynamic_section) {
  const auto& modules = arrival()->survey.modules();
  const auto module = std::ranges::find(modules, dynamic_section, &attach::SurveyedModule::dynamic_section);
  if (module == modules.end()) throw Error("it was not on the loader's list");
  path_ = module->path;
  if (!module->trouble.empty()) throw Error(module->trouble);
  if (module->name.empty()) control_.images[image_].executable = path_;
  file_ = module->file;
  planner_ = module->planner;
  staged_.module = &*module;
  return *module;
}

void Conversation::note_missing_adapter() const {
  const std::string& language = planner_->interpreter()->language;
  const bool embedded = !base_name(image()->executable).starts_with(language);
  control_.goals.notes.add(
      fmt::format("script layer not traced: there is no adapter for the {} in {}; add one with: {} {}",
                  language, printable(path_), shell_word(add_adapter_path().native()),
                  embedded ? "PATH-OF-THE-MATCHING-" + language : shell_word(image()->executable)));
}

void Conversation::take_resolved(std::span<const uint64_t> addresses) {
  const elf::Extent extent = planner_->file().extent();
  const std::vector<probes::Candidate>& ifuncs = planner_->ifuncs();
  addresses = addresses.first(std::min(addresses.size(), ifuncs.size()));
  std::set<uint64_t> wanted;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (ifuncs[i].wanted) wanted.insert(addresses[i]);
  }
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (!wanted.contains(addresses[i])) continue;
    const uint64_t address = addresses[i] - placement_.load_bias;
    const bool here = address >= extent.start && address < extent.end;
    (here ? particulars_.resolved : strays_).emplace_back(ifuncs[i]).address = here ? address : addresses[i];
  }
  stray_owners_.push_back(planner_);
}

Response Conversation::order_reserve() {
  if (arrival() != nullptr && !planner_->is_quick(particulars_)) {
    arrival()->unplanned.emplace_back(planner_, particulars_);
    return order(Order::done);
  }
  plan_ = &planner_->plan(particulars_);
  if (!plan_->patches) return done();
  const elf::Extent extent = planner_->file().extent();
  return order(Order::reserve,
               {plan_->patches->unplaced.trampolines.size(), placement_.load_bias + extent.start,
                placement_.load_bias + extent.end, plan_->patches->fingerprint(placement_)});
}

Response Conversation::order_install(uint64_t trampolines) {
  if (trampolines == 0) return give_up("there is no free address space near it");
  placement_.trampolines = trampolines;
  placement_.with_landmarks = control_.settings.copy_stacks;
  patcher::Assembly assembly = plan_->patches->place(placement_);
  for (std::span<const wire::Landmark> rest = assembly.landmarks; !rest.empty();) {
    const auto part = rest.first(std::min(rest.size(), (wire::kMaxBytes - 1) / sizeof(wire::Landmark)));
    rest = rest.subspan(part.size());
    const uint64_t end = rest.empty() ? trampolines + assembly.trampolines.size() : rest.front().address;
    control_.on_module({image_, 0, part.front().address, end, wire::id(wire::ModuleRole::trampolines)},
                       std::string(1, '\0').append(bytes_in(part)));
  }
  Response response = order(Order::install, {assembly.trampolines.size(), assembly.patches.size()});
  response.owned = File::in_memory("patches");
  response.owned.write(bytes_in(std::span<const wire::Patch>(assembly.patches)));
  response.owned.write(assembly.trampolines);
  response.descriptors = {response.owned.descriptor()};
  staged_ = {staged_.module, plan_->set.get(), trampolines, std::move(assembly.patches)};
  return response;
}

Response Conversation::conclude(uint64_t error, std::span<const uint64_t> differing) {
  if (error != 0)
    return give_up(fmt::format("its code cannot be written ({})", std::strerror(static_cast<int>(error))));
  if (differing.empty() && arrival() != nullptr && staged_.module != nullptr)
    arrival()->staging.add(std::exchange(staged_, {}));
  if (differing.empty()) return done();
  const size_t before = particulars_.untouchable.size();
  for (const uint64_t address : differing) {
    for (size_t i = 0; i < patcher::kJumpSize; ++i)
      particulars_.untouchable.insert(address - placement_.load_bias + i);
  }
  if (particulars_.untouchable.size() > kMaxUntouchable || particulars_.untouchable.size() == before) {
    return give_up("its code in memory differs from its file");
  }
  return order_reserve();
}

Response Conversation::give_up(std::string_view why) {
  control_.goals.notes.add(fmt::format("not probed: {{}}, because {}", why), printable(base_name(path_)));
  planner_ = nullptr;
  return order(Order::done);
}

Response Conversation::done() {
  bool uprobes = false;
  for (const probes::Leftover& function : plan_->leftovers) {
    if (control_.uprobes.add(
            image_, peer_,
            {file_, function.file_offset, function.header, function.usdt, function.semaphore_offset})) {
      uprobes = true;
    } else {
      control_.goals.notes.add(
          "not probed: {}, where no jump can be placed safely; as root, a uprobe is used",
          printable(function.name));
    }
  }
  Response response = order(Order::done, {planner_->adapter() ? 1U : 0U, uprobes ? 1U : 0U});
  for (const uint64_t semaphore : plan_->semaphores) {
    if (response.payload.size() < wire::kMaxPayload)
      response.payload += bytes_of(placement_.load_bias + semaphore);
  }
  return response;
}

}  // namespace stratrace::session
