#include "lists.h"

#include "arguments.h"
#include "opforge/dispatch/lists.h"

namespace opforge::python {
namespace {

std::vector<Tensor> tensors_in(const Op& op, const char* name, nb::handle list) {
  if (!is_list(list.ptr())) {
    fail<TypeError>(op.name, ": ", name, " must be a list of tensors, not ", type_of(list.ptr()));
  }
  std::vector<Tensor> tensors;
  for (const nb::handle item : list) {
    const Tensor* tensor = as_tensor(item.ptr());
    if (tensor == nullptr) {
      fail<TypeError>(op.name, ": ", name,
                      " must be a tensor, a number or a list of tensors, not a list with ",
                      type_of(item.ptr()));
    }
    tensors.push_back(*tensor);
  }
  return tensors;
}

class Lists {
 public:
  Lists(const Op& op, Values values) : op_(op), values_(values), inputs_(op.inputs.size()) {
    const char* first = nullptr;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!is_list(values[i])) continue;
      inputs_[i] = tensors_in(op, op.inputs[i].name, values[i]);
      if (first == nullptr)
        std::tie(first, count_) = std::pair(op.inputs[i].name, inputs_[i].size());
      if (inputs_[i].size() != count_) {
        fail<ValueError>(op.name, ": ", first, " has ", count_, " tensors, but ", op.inputs[i].name,
                         " has ", inputs_[i].size());
      }
    }
    add_shared_inputs();
  }

  size_t count() const { return count_; }
  const Results& inputs() const { return inputs_; }

 private:
  bool is_like_the_last(size_t item) const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!is_list(values_[i])) continue;
      const Tensor& own = inputs_[i][item];
      const Tensor& last = inputs_[i][item - 1];
      if (own.dtype() != last.dtype() || own.device() != last.device()) return false;
    }
    return true;
  }

  // A number takes its dtype and its device from the tensors of each call.
  void add_shared_inputs() {
    bool are_alike = true;
    for (size_t item = 1; item < count_; ++item) are_alike = are_alike && is_like_the_last(item);
    for (size_t item = 0; item < (are_alike ? std::min<size_t>(count_, 1) : count_); ++item) {
      Arguments arguments(op_);
      for (size_t i = 0; i < inputs_.size(); ++i) {
        is_list(values_[i]) ? arguments.add_tensors({inputs_[i][item]})
                            : arguments.add_input(op_.inputs[i], values_[i]);
      }
      const std::span<const Input> own = arguments.inputs();
      for (size_t i = 0; i < inputs_.size(); ++i) {
        if (!is_list(values_[i])) inputs_[i].push_back(own[i][0]);
      }
    }
  }

  const Op& op_;
  Values values_;
  Results inputs_;
  size_t count_ = 0;
};

Results targets_in(const Op& op, nb::handle out) {
  if (op.outputs.size() == 1) return {tensors_in(op, "out", out)};
  if (!is_list(out.ptr()) || nb::len(out) != op.outputs.size()) {
    fail<TypeError>(op.name, ": out must have a list for each of its ", op.outputs.size(),
                    " outputs");
  }
  Results targets;
  for (const nb::handle list : out) targets.push_back(tensors_in(op, "out", list));
  return targets;
}

}  // namespace

nb::object call_on_lists(const Op& op, Values values) {
  const Lists lists(op, values);
  Arguments attrs(op);
  for (size_t i = 0; i < op.attrs.size(); ++i)
    attrs.add_attr(op.attrs[i], values[op.inputs.size() + i]);
  const nb::handle out = values.back();
  const bool has_out = out.is_valid() && !out.is_none();
  const Results into = has_out ? targets_in(op, out) : Results();
  Results results =
      call_each(op, lists.count(), as_inputs(lists.inputs()), attrs.attrs(), as_inputs(into));
  if (has_out) return nb::borrow(out);
  nb::list outputs;
  for (std::vector<Tensor>& tensors : results) {
    nb::list items;
    for (Tensor& tensor : tensors) items.append(wrap(std::move(tensor)));
    outputs.append(items);
  }
  return results.size() == 1 ? nb::object(outputs[0]) : nb::tuple(outputs);
}

}  // namespace opforge::python
