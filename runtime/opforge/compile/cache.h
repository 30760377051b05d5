// The one cache of all that opforge compiles while a program runs. docs/loading.md describes it.
#pragma once

#include <filesystem>
#include <string>

#include "opforge/core/error.h"
#include "opforge/core/function_ref.h"

namespace opforge::compile {

inline constexpr size_t kLongestLog = 4000;  // Characters of a compiler's output in an error.

// Others could put code into the cache's folder.
class UnsafeCache : public Error {
  using Error::Error;
};

// Makes it if need be. Throws UnsafeCache, or std::filesystem::filesystem_error.
std::filesystem::path cache_folder();

// What `make` gave for this key, in any process. Of all that want it at once, one makes it and the
// others wait. Without a usable cache, it is made and not kept.
std::string cached(const std::string& key, FunctionRef<std::string()> make);

// For a compiler's files. It lies in the cache's folder, which is private and may hold code.
class WorkFolder {
 public:
  WorkFolder();
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Empty if the file cannot be read.
std::string read_file(const std::filesystem::path& path);
// Throws std::filesystem::filesystem_error.
void write_file(const std::filesystem::path& path, const std::string& content);

}  // namespace opforge::compile
