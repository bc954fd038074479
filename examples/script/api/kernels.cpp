// `stream:submit`, and the kernels that it can run. They are host code, and work on floats.

#include "examples/script/api/access.hpp"
#include "examples/script/api/commands.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace script {
namespace {

struct kernel_arguments {
  troupe::view<float> out;
  std::array<troupe::view<const float>, 2> in{};
  float factor = 0;
};

struct kernel {
  std::string_view name;
  std::size_t inputs = 0;
  bool has_factor = false;
  bool reduces = false; ///< To one float. Otherwise the output is as long as each input.
  void (*run)(const kernel_arguments&);
};

void run_iota(const kernel_arguments& given) {
  for (std::size_t i = 0; i < given.out.size(); ++i)
    given.out[i] = static_cast<float>(i);
}

void run_add(const kernel_arguments& given) {
  for (std::size_t i = 0; i < given.out.size(); ++i)
    given.out[i] = given.in[0][i] + given.in[1][i];
}

void run_scale(const kernel_arguments& given) {
  for (std::size_t i = 0; i < given.out.size(); ++i)
    given.out[i] = given.in[0][i] * given.factor;
}

void run_sum(const kernel_arguments& given) {
  given.out[0] = static_cast<float>(std::accumulate(given.in[0].begin(), given.in[0].end(), 0.0));
}

void run_fail(const kernel_arguments& /*given*/) {
  throw std::runtime_error{"the script asked for a failure"};
}

constexpr std::array kernels{
    kernel{.name = "iota", .run = run_iota},
    kernel{.name = "add", .inputs = 2, .run = run_add},
    kernel{.name = "scale", .inputs = 1, .has_factor = true, .run = run_scale},
    kernel{.name = "sum", .inputs = 1, .reduces = true, .run = run_sum},
    kernel{.name = "fail", .run = run_fail},
};

const kernel& find_kernel(const argument& name) {
  std::vector<std::string_view> names;
  for (const kernel& each : kernels) {
    if (name.has_type(LUA_TSTRING) && each.name == name.text())
      return each;
    names.push_back(each.name);
  }
  name.must_be(fmt::format("one of {}", fmt::join(names, ", ")));
}

troupe::range floats_of(const operand& given) {
  const auto [offset, count] = given.bytes;
  if (offset % sizeof(float) != 0 || count % sizeof(float) != 0)
    refuse(fmt::format("{} bytes from offset {} are not whole, aligned floats", count, offset));
  return {offset / sizeof(float), count / sizeof(float)};
}

/// Then a kernel that goes element by element could read what it has already written.
bool partly_overlap(const operand& a, const operand& b) {
  const auto starts_inside = [](troupe::range inner, troupe::range outer) {
    return inner.offset > outer.offset && inner.offset - outer.offset < outer.count;
  };
  return a.whole->id == b.whole->id &&
         (starts_inside(a.bytes, b.bytes) || starts_inside(b.bytes, a.bytes));
}

/// Even pinned memory will not do on a GPU, where a task runs ahead of the commands before it.
void require_cpu(const troupe::stream& on) {
  if (const troupe::place where = on.device().place(); !where.on_host())
    throw troupe::error{troupe::errc::not_supported,
                        fmt::format("the kernels are host code and cannot run on {}; copy the data "
                                    "to a cpu or pinned buffer, and use a cpu stream",
                                    to_string(where))};
}

} // namespace

int stream_submit(lua_State* lua) {
  const auto on = self<stream>(lua);
  const kernel& chosen = find_kernel({lua, 2, "the kernel"});
  require_cpu(on->handle);

  int next = 3;
  const operand output{lua, next++, "the output"};
  const auto written = troupe::overwrite<float>(output.whole->handle(), floats_of(output));
  kernel_arguments given{.out = written.view()};
  declared_accesses all{.accesses = {written}, .command = {.writes = {output.whole->id}}};
  if (chosen.reduces && given.out.size() != 1)
    refuse(fmt::format("the output must be 1 float, not {}", given.out.size()));

  std::vector<operand> inputs; // The accesses borrow their buffers.
  for (std::size_t i = 0; i < chosen.inputs; ++i) {
    const operand& input = inputs.emplace_back(lua, next++, fmt::format("input {}", i + 1));
    const auto read = troupe::read<float>(input.whole->handle(), floats_of(input));
    given.in[i] = read.view();
    all.accesses.push_back(read);
    all.command.reads.push_back(input.whole->id);
    if (!chosen.reduces && given.in[i].size() != given.out.size())
      refuse(fmt::format("input {} has {} floats, but the output has {}", i + 1, given.in[i].size(),
                         given.out.size()));
    if (!chosen.reduces && partly_overlap(input, output))
      refuse(fmt::format("input {} and the output partly overlap", i + 1));
  }
  if (chosen.has_factor)
    given.factor = argument{lua, next++, "the factor"}.real();
  while (argument{lua, next, {}}.is<access>())
    all.add(lua, next++);
  if (lua_gettop(lua) >= next)
    refuse(fmt::format("too many arguments, by {}", lua_gettop(lua) - next + 1));

  const auto task = [run = chosen.run, given](troupe::task&) { run(given); };
  return push_mark(lua, *on, on->handle.submit(task, all.accesses), std::move(all.command));
}

} // namespace script
