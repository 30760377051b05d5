#include "opforge/device/index_faults.h"

#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "opforge/core/error.h"
#include "opforge/device/gpu.h"

namespace opforge {
namespace {

// It names its op already. The call that happens to find it is innocent.
template <class Base>
class Earlier final : public Base {
 public:
  explicit Earlier(std::string message) : Base(std::move(message)) {}
  void blame(std::string_view /*op*/) override {}
};

// One for each GPU that has checked an index. The list only grows, so reading it takes no lock.
struct Mailbox {
  Device device;
  IndexFault* fault;
  const Mailbox* next;

  // The message is empty if there is no report.
  std::pair<std::string, const FaultSite*> take() const {
    const std::atomic_ref op(fault->op);
    if (op.load() == nullptr) return {};
    IndexFault report = {fault->index, fault->size, fault->is_signed, nullptr, fault->site};
    report.op = op.exchange(nullptr);
    if (report.op == nullptr) return {};  // Another thread took it.
    return {text(report.op, ": ", report, " (", device, " found it after that call had returned)"),
            report.site};
  }
};

std::atomic<const Mailbox*> mailboxes = nullptr;

const Mailbox* find_mailbox(Device device) {
  const Mailbox* box = mailboxes;
  while (box != nullptr && box->device != device) box = box->next;
  return box;
}

void throw_report(const Mailbox& box) {
  const auto [message, site] = box.take();
  if (message.empty()) return;
  if (site == nullptr || site->kind == FaultSite::kData) throw Earlier<IndexError>(message);
  throw Earlier<ValueError>(message);
}

void print_reports() {
  for (const Mailbox* box = mailboxes; box != nullptr; box = box->next) {
    try {
      Gpu::get(box->device.index).synchronize_device();
    } catch (const DeviceError&) {
      continue;  // The host has shut the GPU down, and the mapped memory went with it.
    }
    if (const std::string report = box->take().first; !report.empty()) {
      std::fprintf(stderr, "opforge: an error was never raised: %s\n", report.c_str());
    }
  }
}

}  // namespace

IndexFault* index_fault(Device device) {
  if (const Mailbox* box = find_mailbox(device)) return box->fault;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const Mailbox* box = find_mailbox(device)) return box->fault;
  auto* fault = new (Gpu::get(device.index).allocate_mapped(sizeof(IndexFault))) IndexFault{};
  if (mailboxes == nullptr) {
    // Handlers run in reverse, so this one comes before the one with which CUDA shuts down.
    std::atexit(print_reports);
    // A child inherits neither the GPU nor the mapped memory.
    pthread_atfork(nullptr, nullptr, [] { mailboxes = nullptr; });
  }
  mailboxes = new Mailbox{device, fault, mailboxes};
  return fault;
}

void throw_index_fault(Device device) {
  if (const Mailbox* box = find_mailbox(device)) throw_report(*box);
}

void throw_any_index_fault() {
  for (const Mailbox* box = mailboxes; box != nullptr; box = box->next) throw_report(*box);
}

}  // namespace opforge
