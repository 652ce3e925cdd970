// Builds a matrix product and runs it: matmul_cpp [DEVICE]

#include <milane/milane.hpp>

#include <iostream>

int main(int argc, char** argv) try {
  using milane::DType;
  using milane::Tensor;
  const std::vector<float> numbers{1, 2, 3, 4, 5, 6};

  milane::Builder b;
  const milane::Var x = b.input("x", DType::fp16, {2, 3});
  const milane::Var weight = b.constant(Tensor::from({3, 2}, numbers).to(DType::fp16));
  const milane::Program program = b.build({{"y", b.matmul(x, weight)}});

  const milane::Model model(program, {.device = argc > 1 ? argv[1] : "auto"});
  const Tensor y = model.predict({{"x", Tensor::from({2, 3}, numbers)}}).at("y");

  std::cout << "on " << model.device() << ":";
  for (const float value : y.to_vector<float>()) std::cout << ' ' << value;
  std::cout << '\n';
} catch (const milane::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
