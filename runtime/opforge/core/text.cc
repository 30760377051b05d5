#include "opforge/core/text.h"

#include "opforge/core/error.h"

#include <charconv>
#include <vector>

namespace opforge {

std::string to_string(Scalar value) {
  if (value.kind() == Kind::kBool) return value.as<bool>() ? "True" : "False";
  char digits[32];
  char* end =
      value.visit([&](auto number) { return std::to_chars(digits, std::end(digits), number).ptr; });
  return {digits, end};
}

std::string to_string(DType dtype) { return dtype.defined() ? dtype.name() : "None"; }

std::string to_string(Device device) {
  return device.is_cuda() ? text("cuda:", device.index) : "cpu";
}

std::string to_string(const Ints& values) {
  std::vector<std::string> words;
  for (const int64_t value : values) words.push_back(value == kUnknown ? "None" : text(value));
  return text("(", comma_separated(words), values.size() == 1 ? ",)" : ")");
}

std::string to_string(const Pair& pair) { return text("(", pair.first, ", ", pair.second, ")"); }

std::string to_string(const Pairs& pairs) { return text("[", comma_separated(pairs), "]"); }

std::string to_string(const Floats& values) { return text("[", comma_separated(values), "]"); }

std::string to_string(const IndexFault& fault) {
  const std::string index =
      fault.is_signed ? text(fault.index) : text(static_cast<uint64_t>(fault.index));
  const FaultSite* site = fault.site;
  if (site != nullptr && site->kind == FaultSite::kEmpty) return text(site->text, " has no terms");
  const std::string subject = site != nullptr ? text(site->text, " = ") : "index ";
  return text(subject, index, " is out of range for an axis of size ", fault.size);
}

void throw_fault(const IndexFault& fault) {
  if (fault.site->kind == FaultSite::kData) fail<IndexError>(fault);
  fail<ValueError>(fault);
}

std::string joined(std::initializer_list<TextPart> parts) {
  std::string result;
  for (const TextPart& part : parts) result += part.spelled();
  return result;
}

}  // namespace opforge
