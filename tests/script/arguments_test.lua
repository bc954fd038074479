-- Every wrong argument is refused with its cause, and changes nothing.

local expect = dofile("expect.lua")
local invalid = expect.invalid

invalid('"limt" is not one of the settings', troupe.configure, { limt = 1 })
invalid("shortcut must be true or false", troupe.configure, { shortcut = "off" })
invalid("max_backlog must be a whole number from 1", troupe.configure, { max_backlog = 0 })
invalid("the settings must be a table, not nil", troupe.configure)
invalid("abacus", troupe.configure, { device = "abacus" })
troupe.configure { limit = "512MiB" }
invalid("the runtime has started", troupe.configure, {})

expect.error("no_such_device", "cuda:999", troupe.device, "cuda:999")
invalid("the name must be a string, not 0", troupe.device, 0)
invalid("must be a function, not nil", troupe.spawn)

local cpu = troupe.device("cpu")
local s = cpu:make_stream()
local x, y, tenant = s:allocate(16), s:allocate(8), cpu:make_budget("tenant", 1024)
s:fill(x, 1)

invalid("call it on a stream, with a colon", s.allocate, 16)
invalid("call it on a stream", s.allocate, x, 16)
invalid("call it on a buffer", x.drop, io.stdout)
invalid("too many arguments, by 1", s.fill, s, x, 0, 0)
invalid("must be a buffer or a range, not a stream", s.fill, s, s, 0)
invalid("the budget must be a budget, not a table", s.allocate, s, 16, { budget = tenant })
invalid("must be a mark, not a future", s.wait, s, s:sync())

for _, size in ipairs { -1, 1.5, 2 ^ 63, 1e300, math.huge, 0 / 0, true, print } do
  invalid("the size must be a whole number of bytes", s.allocate, s, size)
  invalid("element 2 of the size must be", s.async_allocate, s, { 1, size })
  invalid("the limit must be", cpu.make_budget, cpu, "tenant", size)
end
invalid("is not a size", s.allocate, s, "-1")
invalid("does not fit in 64 bits", s.allocate, s, "99999999999TiB")
invalid("bytes rather than a share", s.allocate, s, "50%")
for _, size in ipairs { math.maxinteger, "18446744073709551615" } do
  expect.error("out_of_memory", "cannot allocate", s.allocate, s, size)
  expect.error("out_of_memory", "cannot allocate", cpu.allocate_pinned, cpu, size)
  expect.error("out_of_memory", "cannot", function() s:async_allocate { size, size }:get() end)
  assert(not pcall(function() tenant:reserve(size):get() end))
  invalid("outside a buffer", x.range, x, size, 1)
end

invalid('"timout" is not one of the options: timeout, priority, budget',
  s.async_allocate, s, 1, { timout = 1 })
invalid('"budget" is not one of the options', tenant.reserve, tenant, 1, { budget = tenant })
invalid("1 is not one of the options", cpu.make_stream, cpu, { "name" })
invalid('the options must be a table, not "name"', cpu.make_stream, cpu, "name")
invalid("priority must be a whole number", s.async_allocate, s, 1, { priority = 1 << 31 })
for _, timeout in ipairs { -1, -math.huge, 0 / 0, "1" } do
  invalid("timeout must be a number of seconds", s.async_allocate, s, 1, { timeout = timeout })
end

invalid("outside a buffer", x.range, x, 17)
invalid("outside a buffer", x.range, x, 8, 9)
invalid("the offset must be", x.range, x, -1)
invalid("do not fit", s.upload, s, x:range(15), "ab")
invalid("do not fit", s.copy, s, y, x)
invalid("overlap", s.copy, s, x:range(4), x:range(0, 8))
invalid("the byte must be a whole number from 0 to 255, not 256", s.fill, s, x, 256)
invalid("a string or a list of numbers, not 7", s.upload, s, x, 7)
invalid('element 2 of the data must be a number that fits in a float, not "2"', s.upload, s, x, { 1, "2" })
invalid("fits in a float", s.upload, s, x, { 1e300 })
invalid("a list with no gaps", s.upload, s, x, { 1, [3] = 3 })
invalid('the type must be "float"', s.download, s, x, "double")
invalid("not a whole number of floats", s.download, s, x:range(1), "float")
invalid("may download 256.00 MiB at once", s.download, s, s:allocate("257MiB"))

invalid('must be one of iota, add, scale, sum, fail, not "mul"', s.submit, s, "mul", x)
invalid("input 2 has 2 floats, but the output has 4", s.submit, s, "add", x, x, y)
invalid("input 2 must be a buffer or a range, not nil", s.submit, s, "add", x, x)
invalid("the output must be 1 float, not 0", s.submit, s, "sum", y:range(8), x)
invalid("not whole, aligned floats", s.submit, s, "iota", x:range(2, 4))
invalid("input 1 and the output partly overlap", s.submit, s, "scale", x:range(4, 12), x:range(0, 12), 2)
invalid("input 2 and the output partly overlap", s.submit, s, "add", x:range(0, 8), y, x:range(4, 8))
invalid("the factor must be a number", s.submit, s, "scale", x, x)
invalid("too many arguments, by 1", s.submit, s, "iota", x, x)

local _, why = pcall(s.fill, s, x, 256)
expect.equal("failed: " .. why, "failed: " .. tostring(why))
expect.equal(why .. 1, tostring(why) .. 1)
expect.equal(why .. why, tostring(why):rep(2))
expect.error(nil, "concatenate a nil value", function() return why .. nil end)

expect.equal(s:download(x):get(), string.rep("\1", 16))
