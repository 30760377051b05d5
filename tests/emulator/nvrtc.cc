// Stands in for NVRTC: g++ compiles the kernel, without a standard library, to a shared library.
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <sstream>
#include <tuple>

namespace fs = std::filesystem;

struct NvrtcProgram {
  std::map<std::string, std::string> files;
  std::string log;
  std::string image;
  bool is_ptx = false;
};

namespace {

constexpr int kCapabilities[] = {75, 80, 86, 90};
constexpr const char* kSource = "kernel.cc";
constexpr const char* kSymbol = "emulated_kernel";

std::string content_of(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

// The headers that the source starts with. They take half of a small kernel's time, so they are
// precompiled, under a name that stands for all that goes into them.
fs::path precompiled(const NvrtcProgram& program, const fs::path& folder,
                     const std::string& compiler) {
  std::string lead = "#include <device_code.h>\n";
  std::istringstream source(program.files.at(kSource));
  for (std::string line; std::getline(source, line) && line.starts_with("#include");) {
    lead += line + "\n";
  }
  std::string key = compiler + lead;
  for (const auto& [name, text] : program.files) key += name == kSource ? "" : name + text;
  for (const auto& file : fs::recursive_directory_iterator(EMULATOR_HEADERS)) {
    key += file.is_regular_file() ? content_of(file) : "";
  }
  const fs::path home =
      fs::path(EMULATOR_PRECOMPILED) / std::to_string(std::hash<std::string>()(key));
  if (fs::exists(home)) return home / "lead.h";

  // Other processes may be making it too. The first to finish is kept.
  const fs::path draft = home.parent_path() / folder.filename();
  fs::create_directories(draft);
  std::ofstream(draft / "lead.h") << lead;
  const std::string command = "cd '" + folder.string() + "' && " + compiler + " -x c++-header '" +
                              (draft / "lead.h").string() + "' >log 2>&1";
  // If it fails, the kernel's own compilation reads the headers and reports the mistake.
  std::ignore = std::system(command.c_str());
  std::error_code is_taken;
  fs::rename(draft, home, is_taken);
  fs::remove_all(draft);
  return home / "lead.h";
}

nvrtcResult size_of(const std::string& bytes, size_t* size) {
  *size = bytes.size();
  return NVRTC_SUCCESS;
}

nvrtcResult copy(const std::string& bytes, char* to) {
  std::copy(bytes.begin(), bytes.end(), to);
  return NVRTC_SUCCESS;
}

}  // namespace

// A kernel holds the emulator's flags, so the cache must not mix those of two builds.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 99;
  *minor = static_cast<int>(std::hash<std::string_view>()(EMULATOR_FLAGS) >> 33);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kCapabilities);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* capabilities) {
  std::copy(std::begin(kCapabilities), std::end(kCapabilities), capabilities);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*status*/) { return "the compilation failed"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int count, const char* const* headers, const char* const* names) {
  *program = new NvrtcProgram;
  (*program)->files[kSource] = source;
  for (int k = 0; k < count; ++k) (*program)->files[names[k]] = headers[k];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram program, const char* expression) {
  program->files[kSource] += std::string("extern \"C\" __attribute__((visibility(\"default\"))) ") +
                             "const emulator::KernelAddress " + kSymbol + "(" + expression + ");\n";
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  std::string folder = fs::temp_directory_path() / "emulated-nvrtc-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_COMPILATION;
  for (const auto& [name, text] : program->files) {
    fs::create_directories((fs::path(folder) / name).parent_path());
    std::ofstream(fs::path(folder) / name) << text;
  }
  std::string definitions;
  for (const std::string_view option : std::span(options, count)) {
    if (option.starts_with("-D")) definitions.append(" ").append(option);
    program->is_ptx |= option.starts_with("-arch=compute_");
  }
  // The sanitizer's flag is for the compiler alone: the emulator has its functions.
  const std::string compiler =
      EMULATOR_COMPILER
      " -std=c++20 -nostdinc -fno-exceptions -fno-rtti -fno-asynchronous-unwind-tables -fPIC"
      " -fvisibility=hidden -pipe -I. " EMULATOR_FLAGS +
      definitions;
  const std::string command =
      "cd '" + folder + "' && (" + compiler + " -include '" +
      precompiled(*program, folder, compiler).string() + "' -c " + kSource +
      " && " EMULATOR_COMPILER
      " -shared -s -nostdlib -Wl,-z,noseparate-code,-z,norelro kernel.o " EMULATOR_LIBRARY
      " -l:libm.so.6 -o image) >log 2>&1";
  const bool is_done = std::system(command.c_str()) == 0;
  program->log = content_of(fs::path(folder) / "log");
  const std::string library = content_of(fs::path(folder) / "image");
  const size_t size = library.size();
  program->image = std::string(reinterpret_cast<const char*>(&size), sizeof size) + library;
  fs::remove_all(folder);
  return is_done ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetLoweredName(nvrtcProgram /*program*/, const char* /*expression*/,
                                const char** symbol) {
  *symbol = kSymbol;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return size_of(program->log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return copy(program->log, log); }

// As in NVRTC, there is no machine code for a virtual architecture.
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return size_of(program->is_ptx ? "" : program->image, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  return copy(program->is_ptx ? "" : program->image, image);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return size_of(program->image, size);
}
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return copy(program->image, image); }
