#include "train/ranks.h"

#include <algorithm>
#include <cstdint>
#include <exception>
#include <memory>

#include "base/fail.h"
#include "base/function_ref.h"
#include "base/text.h"

#ifdef MILANE_WITH_MPI
#include <dlfcn.h>
#include <mpi.h>
#endif

namespace milane::training {
namespace {

/// As Open MPI's launcher says, or MPICH's.
std::int64_t launched_processes() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    if (const auto size = environment(name)) return parse_integer(*size).value_or(1);
  return 1;
}

#ifdef MILANE_WITH_MPI

// Open MPI's handles are the addresses of its variables, and MPICH's are numbers.
#ifdef OPEN_MPI
#define MILANE_MPI_HANDLE(type, constant, variable) static_cast<type>(symbol(#variable))
#else
#define MILANE_MPI_HANDLE(type, constant, variable) constant
#endif
#define MILANE_MPI_CALL(name, ...) \
  check(#name, reinterpret_cast<decltype(&(name))>(symbol(#name))(__VA_ARGS__))

/// The library that the build found, opened at run time so that nothing else depends on it.
class Mpi {
 public:
  Mpi() : library_(dlopen(MILANE_MPI_LIBRARY, RTLD_NOW | RTLD_GLOBAL)) {
    if (library_ == nullptr) fail("this run was started by mpirun, but {}", dlerror());
    world_ = MILANE_MPI_HANDLE(MPI_Comm, MPI_COMM_WORLD, ompi_mpi_comm_world);
    int started = 0;
    int threading = 0;
    MILANE_MPI_CALL(MPI_Initialized, &started);
    if (started == 0)
      MILANE_MPI_CALL(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
    finalizes = started == 0;
    MILANE_MPI_CALL(MPI_Query_thread, &threading);
    if (threading < MPI_THREAD_SERIALIZED) fail("this MPI cannot be called from a second thread");
    MILANE_MPI_CALL(MPI_Comm_rank, world_, &rank);
    MILANE_MPI_CALL(MPI_Comm_size, world_, &size);
  }
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;
  ~Mpi() {
    void* finalize = dlsym(library_, "MPI_Finalize");
    if (finalizes && finalize != nullptr) reinterpret_cast<decltype(&MPI_Finalize)>(finalize)();
  }

  void sum(void* values, int count, bool doubles) const {
    MILANE_MPI_CALL(MPI_Allreduce, MPI_IN_PLACE, values, count,
                    doubles ? MILANE_MPI_HANDLE(MPI_Datatype, MPI_DOUBLE, ompi_mpi_double)
                            : MILANE_MPI_HANDLE(MPI_Datatype, MPI_FLOAT, ompi_mpi_float),
                    MILANE_MPI_HANDLE(MPI_Op, MPI_SUM, ompi_mpi_op_sum), world_);
  }

  void broadcast(void* bytes, int count, int root) const {
    MILANE_MPI_CALL(MPI_Bcast, bytes, count,
                    MILANE_MPI_HANDLE(MPI_Datatype, MPI_BYTE, ompi_mpi_byte), root, world_);
  }

  int rank = 0;
  int size = 1;
  bool finalizes = false;

 private:
  void* symbol(const char* name) const {
    void* found = dlsym(library_, name);
    if (found == nullptr) fail("{} has no {}", MILANE_MPI_LIBRARY, name);
    return found;
  }

  static void check(const char* name, int status) {
    if (status != MPI_SUCCESS) fail_device("{} failed with the code {}", name, status);
  }

  void* library_;
  MPI_Comm world_{};
};

#else

struct Mpi {
  Mpi() { fail("this run was started by mpirun, but milane was built without MPI"); }
  void sum(void*, int, bool) const {}
  void broadcast(void*, int, int) const {}

  int rank = 0;
  int size = 1;
  bool finalizes = false;
};

#endif

/// MPI can be started only once in a process.
Mpi& mpi() {
  static Mpi library;
  return library;
}

/// MPI counts in `int`.
template <typename Element>
void in_messages(std::span<Element> all, FunctionRef<void(void* start, int count)> send) {
  constexpr std::size_t kLongest = std::size_t{1} << 26;
  for (std::size_t done = 0; done < all.size(); done += kLongest)
    send(&all[done], static_cast<int>(std::min(kLongest, all.size() - done)));
}

}  // namespace

Ranks::Ranks() {
  const std::int64_t launched = launched_processes();
  if (launched <= 1) return;
  rank_ = mpi().rank;
  size_ = mpi().size;
  if (size_ != launched) fail("mpirun belongs to another MPI than the one milane was built with");
}

Ranks::~Ranks() {
  if (size_ > 1 && std::uncaught_exceptions() > 0) mpi().finalizes = false;
}

void Ranks::start_sum(Tensor tensor) {
  if (size_ == 1) return;
  const auto task =
      std::make_shared<std::packaged_task<void()>>([tensor = std::move(tensor)]() mutable {
        in_messages(tensor.mutable_values<float>(),
                    [](void* start, int count) { mpi().sum(start, count, false); });
      });
  pending_.push_back(task->get_future());
  queue_.submit([task] { (*task)(); });
}

double Ranks::sum(double value) {
  for (std::future<void>& each : std::exchange(pending_, {})) each.get();
  if (size_ > 1) mpi().sum(&value, 1, true);
  return value;
}

void Ranks::broadcast(std::span<std::byte> bytes, int root) const {
  if (size_ == 1) return;
  in_messages(bytes, [&](void* start, int count) { mpi().broadcast(start, count, root); });
}

}  // namespace milane::training
