/* Loads a matrix product from MIL text and runs it: matmul_c [DEVICE] */

#include <milane/milane.h>
#include <stdio.h>
#include <stdlib.h>

static const char kProgram[] =
    "program(1.3) {\n"
    "  func main<ios18>(tensor<fp16, [2, 3]> a, tensor<fp16, [3, 2]> b) {\n"
    "    tensor<fp16, [2, 2]> y = matmul(x = a, y = b);\n"
    "  } -> (y);\n"
    "}\n";

static void check(milane_status status) {
  if (status == MILANE_OK) return;
  fprintf(stderr, "%s\n", milane_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  const milane_model_options options = {.size = sizeof options,
                                        .device = argc > 1 ? argv[1] : NULL};
  milane_model* model = NULL;
  milane_binding* binding = NULL;
  check(milane_model_load_text(kProgram, NULL, 0, &options, &model));
  check(milane_model_bind(model, NULL, 0, NULL, &binding));

  milane_buffer *a = NULL, *b = NULL, *y = NULL;
  check(milane_binding_buffer(binding, "a", &a));
  check(milane_binding_buffer(binding, "b", &b));
  check(milane_binding_buffer(binding, "y", &y));

  const float numbers[6] = {1, 2, 3, 4, 5, 6};
  float product[4];
  check(milane_buffer_write(a, MILANE_FP32, numbers, 6));
  check(milane_buffer_write(b, MILANE_FP32, numbers, 6));
  check(milane_binding_run(binding));
  check(milane_buffer_read(y, MILANE_FP32, product, 4));

  const char* device = NULL;
  check(milane_model_device(model, &device));
  printf("on %s: %g %g %g %g\n", device, product[0], product[1], product[2], product[3]);

  milane_buffer_release(a);
  milane_buffer_release(b);
  milane_buffer_release(y);
  milane_binding_release(binding);
  milane_model_release(model);
  return 0;
}
