#include "opforge/compile/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "opforge/compile/cache.h"
#include "opforge/compile/instances.h"
#include "opforge/device/long_work.h"

namespace opforge::compile {
namespace {

thread_local const Linker* current_linker = nullptr;

// The loader takes a path that it has seen for the library that it has, and descriptors' numbers
// come again. So each path spells a count of its own, in binary, with steps that lead nowhere.
std::string unique_path(int file) {
  static std::atomic<uint64_t> count = 0;
  std::string path = "/proc/self/fd/";
  for (uint64_t rest = ++count; rest != 0; rest /= 2) path += rest % 2 == 0 ? "./" : ".//";
  return text(path, file);
}

// Whether it succeeded. All that it prints goes to `log`.
bool run(const std::vector<std::string>& command, const std::filesystem::path& log) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail<CompilerError>("cannot run ", command[0], ": ", std::strerror(error));
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

std::string type_list(const Repr* types, int count) {
  std::string names;
  for (int k = 0; k < count; ++k) names += text(k == 0 ? "" : ", ", type_name(types[k]));
  return text("Types<", names, ">");
}

}  // namespace

const Linker& linker() { return *current_linker; }

// From memory, so the cache may be read-only, or deleted at any time.
void* load_library(const std::string& image, const Linker& linker) {
  const int file = memfd_create("opforge", MFD_CLOEXEC);
  if (file < 0 || write(file, image.data(), image.size()) != std::ssize(image)) {
    const int error = errno;
    close(file);
    fail<CompilerError>("cannot load compiled code: ", std::strerror(error));
  }
  current_linker = &linker;
  void* library = dlopen(unique_path(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  close(file);
  if (library == nullptr) fail<CompilerError>("cannot load compiled code: ", dlerror());
  return dlsym(library, "opforge_entry");
}

std::string build_library(const std::string& source, std::span<const std::string> command,
                          std::span<const std::string> libraries) {
  const LongWork compiling(LongWork::kElements);
  const WorkFolder work;
  write_file(work.path() / "unit.cc", source);
  std::vector<std::string> words(command.begin(), command.end());
  words.insert(words.end(), {work.path() / "unit.cc", "-o", work.path() / "unit.so"});
  words.insert(words.end(), libraries.begin(), libraries.end());
  const bool succeeded = run(words, work.path() / "log");
  std::string image = read_file(work.path() / "unit.so");
  if (!succeeded || image.empty()) {
    fail<CompilerError>(command[0], " failed:\n",
                        read_file(work.path() / "log").substr(0, kLongestLog));
  }
  return image;
}

std::string loop_source(const Kernel& kernel, size_t index) {
  const bool is_direct = index >= kernel.variants.size();
  const Variant& own =
      is_direct ? kernel.direct[index - kernel.variants.size()] : kernel.variants[index];
  const Variant& functor = *std::find_if(kernel.variants.begin(), kernel.variants.end(),
                                         [&](const Variant& v) { return v.key == own.key; });
  const std::string stored = !is_direct
                                 ? ""
                                 : text(", ", type_list(own.types, kernel.inputs), ", ",
                                        type_list(own.types + kernel.inputs, kernel.outputs));
  const auto [header, loop] = kernel.has_nests         ? std::pair("nest", "kNestLoop")
                              : kernel.rows != nullptr ? std::pair("row", "kRowLoop")
                                                       : std::pair("loop", "kLoop");
  return text(
      "#include \"opforge/kernels/cpu/", header, ".h\"\n", "#include \"opforge/kernels/math.h\"\n",
      "namespace opforge::generated {\nnamespace {\n", functor.text,
      "\n}\nextern \"C\" [[gnu::visibility(\"default\")]] const auto opforge_entry = cpu::", loop,
      "<Compiled", stored, ">;\n}\n");
}

}  // namespace opforge::compile
