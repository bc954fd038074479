#pragma once

/// @file
/// Opt-in: needs DLPack's header, of 0.6 or later. A copy that was included first, such as
/// PyTorch's, will do. `Managed` is `DLManagedTensor` or, from 1.0, `DLManagedTensorVersioned`.

#include "troupe/detail/exchange.hpp"
#include "troupe/device.hpp"

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace troupe::dlpack {

/// How a tensor lies in a buffer.
struct layout {
  DLDataType type{};
  std::vector<std::int64_t> shape{};
  std::vector<std::int64_t> strides{}; ///< In elements. If empty, it is compact and row-major.
  std::size_t offset_bytes = 0;        ///< Of the element whose indices are all zero.
};

/// Another library's tensor. The buffer runs from its lowest element to its highest.
struct tensor {
  troupe::buffer buffer;
  dlpack::layout layout;  ///< Its strides are filled in.
  bool read_only = false; ///< If so, a write or an overwrite throws `invalid_argument`.
};

namespace detail {

inline constexpr int max_dimensions = 64; // As in NumPy.

[[noreturn]] inline void refuse(errc code, const std::string& reason) {
  throw error{code, "cannot exchange a DLPack tensor: " + reason};
}

/// `a * b + c`.
inline std::int64_t multiply_add(std::int64_t a, std::int64_t b, std::int64_t c) {
  if (__builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(a, c, &a) || a == INT64_MIN)
    refuse(errc::invalid_argument, "its shape and strides overflow 64 bits");
  return a;
}

inline void check_dimensions(std::int64_t count) {
  if (count < 0 || count > max_dimensions)
    refuse(errc::invalid_argument, "it has " + std::to_string(count) + " dimensions, not 0 to 64");
}

/// The bytes that a tensor covers on either side of its first element's address.
struct reach {
  std::size_t before = 0;
  std::size_t after = 0;
};

/// Checks a layout, and fills in its strides.
inline reach measure(layout& form) {
  const int bits = form.type.bits * form.type.lanes;
  if (bits == 0 || bits % 8 != 0)
    refuse(errc::not_supported,
           "its elements have " + std::to_string(bits) + " bits, not whole bytes");
  check_dimensions(std::ssize(form.shape));
  const bool compact = form.strides.empty();
  if (!compact && form.strides.size() != form.shape.size())
    refuse(errc::invalid_argument, "it needs a stride for each dimension, or none");
  form.strides.resize(form.shape.size());

  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  bool empty = false;
  for (std::size_t axis = form.shape.size(); axis-- > 0;) {
    if (form.shape[axis] < 0)
      refuse(errc::invalid_argument, "a dimension is " + std::to_string(form.shape[axis]));
    empty = empty || form.shape[axis] == 0;
    if (compact)
      form.strides[axis] = multiply_add(highest, 1, 1);
    std::int64_t& end = form.strides[axis] < 0 ? lowest : highest;
    end = multiply_add(std::max<std::int64_t>(form.shape[axis] - 1, 0), form.strides[axis], end);
  }
  if (empty)
    return {};
  return {static_cast<std::size_t>(multiply_add(-lowest, bits / 8, 0)),
          static_cast<std::size_t>(multiply_add(highest, bits / 8, bits / 8))};
}

/// Pinned memory goes as the CPU's, which every consumer takes.
inline DLDevice device_of(place where) {
  if (where.on_host())
    return {kDLCPU, 0};
  if (where.kind == device_kind::xpu)
    refuse(errc::not_supported, "DLPack has no device type for " + to_string(where));
  return {where.kind == device_kind::cuda ? kDLCUDA : kDLROCM, where.index};
}

inline void check_device(DLDevice given, place where) {
  const DLDevice own = device_of(where);
  const bool on_host = given.device_type == kDLCPU || given.device_type == kDLCUDAHost ||
                       given.device_type == kDLROCMHost;
  if (on_host ? own.device_type != kDLCPU
              : given.device_type != own.device_type || given.device_id != own.device_id)
    refuse(errc::invalid_argument, "it is on device " + std::to_string(given.device_id) +
                                       " of DLPack's type " + std::to_string(given.device_type) +
                                       ", but the stream is on " + to_string(where));
}

/// What an exported tensor owns. The buffer goes before the loan, which may have to fence its drop.
template <class Managed>
struct loan {
  Managed managed{};
  layout form;
  std::shared_ptr<void> lent;
  std::shared_ptr<const buffer> memory;
};

template <class Managed>
struct call_deleter {
  void operator()(Managed* doomed) const {
    if (doomed->deleter != nullptr)
      doomed->deleter(doomed);
  }
};

} // namespace detail

/// Shares a buffer with another library, without a copy. The memory stays valid until the tensor's
/// deleter is called, once, from any thread, even if the runtime shuts down first.
///
/// For a GPU's buffer, `consumer` is the adopted stream that the library will launch on. This
/// counts as its `record` of a write, or of a read if the buffer is const. Once you have dropped
/// your handles of that stream its owner may destroy it, so troupe then waits for the whole device
/// in its place. For host memory it may be empty, and the call blocks until the buffer is idle.
///
/// Throws as those do, and `invalid_argument` for a layout that leaves the buffer.
template <class Managed = DLManagedTensor, class Buffer>
requires std::is_same_v<const Buffer, const buffer>
[[nodiscard]] Managed* export_tensor(std::shared_ptr<Buffer> memory, layout form,
                                     const stream& consumer = {}) {
  if (memory == nullptr)
    detail::refuse(errc::invalid_argument, "the pointer to its buffer is null");
  const place where = memory->place();
  const DLDevice device = detail::device_of(where);
  const auto [before, after] = detail::measure(form);
  const std::size_t size = memory->size();
  if (before > form.offset_bytes || form.offset_bytes > size || after > size - form.offset_bytes)
    detail::refuse(errc::invalid_argument,
                   "its elements lie outside the buffer of " + std::to_string(size) + " bytes");
  if (size != 0 && memory->data() == nullptr)
    detail::refuse(errc::shut_down, "the runtime has shut down");

  if (where.on_host())
    memory->idle().get();
  const bool launches = consumer && !consumer.device().place().on_host();
  if (!launches && !where.on_host())
    detail::refuse(errc::invalid_argument,
                   "a buffer on " + to_string(where) + " needs the stream that will use it there");

  auto* const start = static_cast<std::byte*>(memory->data());
  std::shared_ptr<void> loan;
  if constexpr (std::is_const_v<Buffer>)
    loan = troupe::detail::lend(read(*memory), launches ? consumer : stream{});
  else
    loan = troupe::detail::lend(write(*memory), launches ? consumer : stream{});
  auto* lent = new detail::loan<Managed>{{}, std::move(form), std::move(loan), std::move(memory)};
  DLTensor& described = lent->managed.dl_tensor;
  // Not every consumer heeds `byte_offset`.
  if (after != 0)
    described.data = start + lent->form.offset_bytes;
  described.device = device;
  described.ndim = static_cast<int>(lent->form.shape.size());
  described.dtype = lent->form.type;
  described.shape = lent->form.shape.data();
  described.strides = lent->form.strides.data();
  lent->managed.manager_ctx = lent;
  lent->managed.deleter = [](Managed* self) {
    delete static_cast<detail::loan<Managed>*>(self->manager_ctx);
  };
#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
  if constexpr (!std::is_same_v<Managed, DLManagedTensor>) {
    lent->managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    lent->managed.flags = std::is_const_v<Buffer> ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  }
#endif
  return &lent->managed;
}

/// Makes a buffer of another library's tensor, without a copy. It owns the tensor even if it
/// throws. The deleter runs as `device::wrap`'s function does, once the buffer has been dropped and
/// the device has finished with it. It is left out if by then a Python interpreter, which was
/// running at the import, has begun to end.
///
/// `producer` is a stream of the tensor's device; for host memory, any of the CPU's. On a GPU the
/// tensor must be ready in that stream's order, and accesses from other streams then wait for it.
///
/// Throws `invalid_argument` for a malformed tensor or another device's, and `not_supported` for
/// another major version or elements that are not whole bytes.
template <class Managed>
[[nodiscard]] tensor import_tensor(Managed* given, const stream& producer) {
  if (given == nullptr)
    detail::refuse(errc::invalid_argument, "the pointer to it is null");
  std::unique_ptr<Managed, detail::call_deleter<Managed>> owned{given};
  tensor made;
#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
  if constexpr (!std::is_same_v<Managed, DLManagedTensor>) {
    if (given->version.major != DLPACK_MAJOR_VERSION)
      detail::refuse(errc::not_supported,
                     "its major version is " + std::to_string(given->version.major));
    made.read_only = (given->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  }
#endif

  const DLTensor& described = given->dl_tensor;
  const device holder = producer.device();
  detail::check_device(described.device, holder.place());
  detail::check_dimensions(described.ndim);
  made.layout.type = described.dtype;
  if (described.ndim != 0 && described.shape == nullptr)
    detail::refuse(errc::invalid_argument, "its shape is null");
  made.layout.shape.assign(described.shape, described.shape + described.ndim);
  if (described.strides != nullptr)
    made.layout.strides.assign(described.strides, described.strides + described.ndim);
  const auto [before, after] = detail::measure(made.layout);
  if (after != 0 && described.data == nullptr)
    detail::refuse(errc::invalid_argument, "it has elements, but its data is null");

  made.layout.offset_bytes = before;
  void* const lowest =
      after != 0 ? static_cast<std::byte*>(described.data) + described.byte_offset - before
                 : nullptr;
  made.buffer =
      holder.wrap(lowest, before + after, troupe::detail::guard_against_python_exit([given] {
                    detail::call_deleter<Managed>{}(given);
                  }));
  (void)owned.release(); // The buffer's now.
  if (!holder.place().on_host())
    producer.record(write(made.buffer));
  if (made.read_only)
    troupe::detail::forbid_writes(made.buffer);
  return made;
}

} // namespace troupe::dlpack
