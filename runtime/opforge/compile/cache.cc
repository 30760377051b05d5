#include "opforge/compile/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

#include "opforge/device/long_work.h"

namespace opforge::compile {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMebibyte = 1 << 20;
constexpr uint64_t kUsualLimit = 1024;
// A folder or a lock that is this old was left by a process that was killed.
constexpr std::chrono::hours kAbandonedAfter(24);

// Null if it is unset or empty.
const char* variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : nullptr;
}

[[noreturn]] void fail_at(const fs::path& path) {
  throw fs::filesystem_error("cannot write", path, {errno, std::system_category()});
}

uint64_t size_limit() {
  const char* given = variable("OPFORGE_CACHE_MIB");
  if (given == nullptr) return kUsualLimit * kMebibyte;
  uint32_t limit = 0;
  const auto [end, error] = std::from_chars(given, given + std::strlen(given), limit);
  if (error != std::errc() || *end != 0) {
    fail<ValueError>("OPFORGE_CACHE_MIB is '", given, "'; it must be a whole number");
  }
  return limit * kMebibyte;
}

std::string digest(std::string_view bytes) {
  return text(uint64_t{std::hash<std::string_view>()(bytes)});
}

// An entry holds its whole key, so two keys of one digest cannot be confused, and a digest of its
// value, because loading damaged code would crash.
std::string header(const std::string& key) { return text(key.size(), "\n", key); }

std::optional<std::string> find(const fs::path& entry, const std::string& key) {
  const std::string content = read_file(entry);
  const std::string start = header(key);
  const size_t end = content.find('\n', start.size());
  if (!content.starts_with(start) || end == std::string::npos) return std::nullopt;
  std::string value = content.substr(end + 1);
  if (content.compare(start.size(), end - start.size(), digest(value)) != 0) return std::nullopt;
  utimensat(AT_FDCWD, entry.c_str(), nullptr, 0);  // Pruning goes by the last use.
  return value;
}

// Removes the entries that were used longest ago. Another process may be doing the same.
void prune(const fs::path& folder, uint64_t limit) {
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
  uint64_t total = 0;
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, error)) {
    const fs::file_time_type used = file.last_write_time(error);
    const bool is_entry = file.path().extension() == ".entry";
    const uint64_t size = is_entry && !error ? file.file_size(error) : 0;
    if (error) continue;
    if (is_entry) {
      entries.emplace_back(used, size, file.path());
      total += size;
    } else if (fs::file_time_type::clock::now() - used > kAbandonedAfter) {
      fs::remove_all(file.path(), error);
    }
  }
  std::sort(entries.begin(), entries.end());
  for (const auto& [used, size, path] : entries) {
    if (total <= limit) break;
    fs::remove(path, error);
    total -= size;
  }
}

// Listing a large cache takes a while, so a process does it at its first write, and then whenever
// it has written the share of the limit that pruning leaves free.
void make_room(const fs::path& folder, uint64_t limit, uint64_t written) {
  static std::atomic<int64_t> room = 0;
  const uint64_t share = limit / 16;
  if ((room -= static_cast<int64_t>(written)) > 0 && room <= static_cast<int64_t>(share)) return;
  room = static_cast<int64_t>(share);
  prune(folder, limit - share);
}

void store(const fs::path& entry, const std::string& key, const std::string& value,
           uint64_t limit) {
  try {
    const WorkFolder work;
    write_file(work.path() / "entry", text(header(key), digest(value), "\n", value));
    fs::rename(work.path() / "entry", entry);
    make_room(entry.parent_path(), limit, key.size() + value.size());
  } catch (const fs::filesystem_error&) {
    return;  // A full disk only costs the next process the same work.
  }
}

// Each has a descriptor of its own, so it holds between threads too.
class Lock {
 public:
  explicit Lock(fs::path path)
      : path_(std::move(path)), file_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
    const LongWork waiting(LongWork::kElements);
    while (file_ >= 0 && flock(file_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() {
    if (file_ < 0) return;
    unlink(path_.c_str());  // Those who wait for it find the entry.
    flock(file_, LOCK_UN);  // A forked child may share the descriptor.
    close(file_);
  }

 private:
  fs::path path_;
  int file_;
};

}  // namespace

fs::path cache_folder() {
  const fs::path home = variable("HOME") != nullptr ? variable("HOME") : "/";
  const fs::path caches =
      variable("XDG_CACHE_HOME") != nullptr ? variable("XDG_CACHE_HOME") : "~/.cache";
  fs::path top =
      variable("OPFORGE_CACHE_DIR") != nullptr ? variable("OPFORGE_CACHE_DIR") : caches / "opforge";
  if (*top.begin() == "~") top = home / top.lexically_relative("~");
  fs::path folder = fs::absolute(top / "plugins");
  fs::create_directories(folder.parent_path());
  struct stat status = {};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || stat(folder.c_str(), &status) != 0) {
    fail_at(folder);
  }
  if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail<UnsafeCache>("others can write to ", folder.string(),
                      ", whose code would be run; make it private, or name another folder in the "
                      "variable OPFORGE_CACHE_DIR");
  }
  return folder;
}

std::string cached(const std::string& key, FunctionRef<std::string()> make) {
  const uint64_t limit = size_limit();
  fs::path entry;
  try {
    entry = cache_folder() / (digest(key) + ".entry");
  } catch (const std::exception&) {
    return make();
  }
  if (std::optional<std::string> value = find(entry, key)) return std::move(*value);
  const Lock lock(fs::path(entry).replace_extension(".lock"));
  if (std::optional<std::string> value = find(entry, key)) return std::move(*value);
  std::string value = make();
  store(entry, key, value, limit);
  return value;
}

WorkFolder::WorkFolder() {
  std::string name = cache_folder() / "work.XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail_at(name);
  path_ = name;
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string read_file(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(content).str();
}

void write_file(const fs::path& path, const std::string& content) {
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush)) fail_at(path);
}

}  // namespace opforge::compile
