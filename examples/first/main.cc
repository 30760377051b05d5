// ./dev run: the op of first.yaml, and its gradient.
#include <first/ops.h>
#include <opforge/opforge.h>

#include <iostream>

namespace of = opforge;

void print(const char* name, const of::Tensor& tensor) {
  std::cout << name << " =";
  for (const float number : of::to_vector<float>(tensor)) std::cout << ' ' << number;
  std::cout << '\n';
}

int main() try {
  const of::Tensor gate = of::from_values<float>({-1, 0, 2}, {3});
  const of::Tensor value = of::from_values<float>({3, 3, 3}, {3});
  const of::Tensor y = first::swiglu(gate, value);
  const auto [grad_gate, grad_value] = first::swiglu_backward(gate, value, of::ones_like(y));
  print("y", y);
  print("dy/dgate", grad_gate);
  print("dy/dvalue", grad_value);
} catch (const of::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
