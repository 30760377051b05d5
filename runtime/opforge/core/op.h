// An op's constant descriptor, which the generator writes, and the arguments of one call.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "opforge/core/tensor.h"

namespace opforge {

// One tensor, or the tensors of a list.
using Input = std::span<const Tensor>;

// One entry per output: its tensor, or the tensors of its list.
using Results = std::vector<std::vector<Tensor>>;

// Monostate is None. Numbers of every attribute type are Scalars, and words are string_views.
using Attr =
    std::variant<std::monostate, Scalar, Ints, Pairs, DType, std::string_view, Device, Floats>;

// Only an op's last attribute can be a device. It says where the op runs if no tensor does.
enum class AttrType : uint8_t {
  kBool,
  kInt,
  kFloat,
  kScalar,
  kInts,
  kPairs,
  kDType,
  kWord,
  kDevice,
  kFloats
};

struct AttrSpec {
  const char* name;
  AttrType type;
  bool optional;
  std::span<const std::string_view> words;  // A list of integers may have some in its place.
  Attr (*default_value)(const AttrSpec& own) = nullptr;  // Null if it has none.
  const void* context = nullptr;                         // For that function.
};

struct TensorSpec {
  const char* name;
  int type;  // Index of its type variable.
  bool list;
  bool shape_only;  // An input whose elements are never read.
  // For a gradient, the input whose shape and dtype it has; else -1. An input that is no float
  // has no gradient, and leaves the output undefined.
  int gradient_of;
  // For an output, the input that it overwrites. For an input that a composition may overwrite
  // without returning it, its own index.
  int updates = -1;
  // For a gradient: whether it comes from a move's body, run backwards.
  bool adjoint = false;
  bool optional = false;  // An input that may be an undefined tensor, which stands for None.
  // An output of a row program may be an input, as each element is written after its last read.
  // That of a scatter may be the input that it updates.
  bool in_place = false;
};

struct Call;

// Either promoted from the inputs that name it, or derived; and then checked.
struct TypeVariable {
  const char* name;
  uint32_t kinds;  // One bit per Kind: every dtype of it is allowed, a later catalogue's too.
  std::span<const DTypeInfo* const> dtypes;
  uint32_t same_as;     // One bit per earlier variable whose dtype is allowed.
  const char* allowed;  // The three above, in words.
  DType (*derive)(const Call&);
};

// For each output its shape, or the shapes of its list.
using OutputShapes = SmallVector<SmallVector<Shape, 1>, 2>;

enum class Family : uint8_t {
  kMap,      // May run in place. New outputs take the axis order that the full-size inputs share.
  kReduce,   // Any kernel with reductions.
  kMove,     // Its body allocates its outputs, or returns views.
  kNative,   // Hand-written. It allocates its outputs too.
  kCompose,  // Calls other ops, and takes their results.
};

struct Op {
  const char* name;
  const char* doc;
  Family family;
  // A map of one new output and no conditions, whose shape is that of its inputs, broadcast.
  bool keeps_shape;
  std::span<const TensorSpec> inputs;
  std::span<const AttrSpec> attrs;
  std::span<const TensorSpec> outputs;
  std::span<const TypeVariable> types;
  // Checks the `require` conditions and gives the shapes. It accepts unknown dimensions.
  void (*rule)(const Call&, OutputShapes&);
  void (*run)(const Call&);
  // Null without a gradient. Its inputs are this op's inputs, then those of this op's outputs
  // that it reads (under their names), then one gradient per output. It has the same attributes.
  const Op* backward;

  const char* parameters = "";  // As Python spells them.
  // Those that Python takes by position, numbered with the inputs first and the attributes after.
  std::span<const int> positional = {};
  // Of a composed op that is nothing but its calls: makes them, and gives the results.
  Results (*inlined)(const Call&) = nullptr;
  bool returns_views = false;
  bool data_dependent = false;       // Its rule leaves some sizes unknown, whatever it is given.
  bool gradient_undeclared = false;  // Its entry has no `grad`, not even `none`.
  bool only_reshapes = false;    // Its result has the elements of its first input, in their order.
  bool is_predicate = false;     // Its first output is always bool, as a comparison's is.
  bool is_element_wise = false;  // A kernel without `over`, which may take lists of tensors.
  bool checks_indices = false;   // It may find a bad one after it has begun to write.
  // Unless it is 0: if that axis lies last in an input's memory, it does so in new outputs too.
  int channel_axis = 0;
  // Two variants, which spare the gradient work. `saving` has one more output, a list with some
  // values for each row. `from_saved` is the backward op with that list as one more input, and
  // perhaps the forward output as an optional one. Either may be null.
  const Op* saving = nullptr;
  const Op* from_saved = nullptr;
  const Op* plain = nullptr;  // Of a variant: the op that it stands for.
  // Of a backward op, for higher derivatives. `expand` computes the same gradients by calling other
  // ops, which a tape can follow. `transpose` is the forward op without its constant terms, which
  // is the derivative of the adjoint outputs.
  void (*expand)(const Call&) = nullptr;
  const Op* transpose = nullptr;
  Device (*output_device)(const Call&) = nullptr;  // Null for that of the inputs.
  // Set if this is only the outline of an op, without its functions. It gives the whole op, which
  // is compiled at the first call.
  const Op& (*compiled)(const Op& outline) = nullptr;
};

struct Catalogue {
  const char* name;
  std::span<const Op* const> ops;            // Without the backward ops.
  std::span<const DTypeInfo* const> dtypes;  // All that its ops can name.
};

// A call whose arguments have been checked, as generated code sees it.
struct Call {
  Call(const Op& callee, std::span<const Input> input_list, std::span<const Attr> attr_list)
      : op(callee), inputs(input_list), attrs(attr_list) {
    // In halves: g++ would clear the whole array with `rep stos`, a tenth of a tiny call's cost.
    std::fill_n(types, kMaxTypeVariables / 2, DType());
    if (op.types.size() > kMaxTypeVariables / 2) std::fill_n(types, kMaxTypeVariables, DType());
  }

  const Tensor& input(int index) const { return inputs[index][0]; }
  Tensor& output(int index) const { return outputs[index][0]; }

  template <class T>
  decltype(auto) attr(int index) const {
    if constexpr (std::is_arithmetic_v<T>) {
      return std::get<Scalar>(attrs[index]).as<T>();
    } else {
      return std::get<T>(attrs[index]);
    }
  }

  template <class T>
  std::optional<T> optional_attr(int index) const {
    if (attrs[index].index() == 0) return std::nullopt;
    return attr<T>(index);
  }

  const Op& op;
  std::span<const Input> inputs;
  std::span<const Attr> attrs;
  Device device;
  union {  // Keeps the constructor from clearing it first.
    DType types[kMaxTypeVariables];
  };
  // An output that nobody wants is undefined. A move's new outputs arrive shape-only.
  std::span<const std::span<Tensor>> outputs;
  // Where the rule may leave what it has worked out, if the body is to run right after it.
  std::shared_ptr<void>* from_rule = nullptr;
};

}  // namespace opforge
