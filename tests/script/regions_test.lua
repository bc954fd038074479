-- Regions, on the CPU or on the device that the first argument names.

local expect = dofile("expect.lua")
expect.invalid("host_limit must be", troupe.configure, { host_limit = true })
expect.invalid("spill_directory has a zero byte", troupe.configure, { spill_directory = "a\0b" })
troupe.configure { limit = "16MiB", host_limit = "8MiB", hold_back_time = 0.05 }
local MiB = 1 << 20
local device = troupe.device(... or "cpu")
local s, other = device:make_stream(), device:make_stream()
local function fails(code, cause, future) return expect.error(code, cause, future.get, future) end
local function first_byte(buffer) return s:download(buffer:range(0, 1)):get():byte() end

do -- Contents come back after an eviction, and are not saved again unless they have changed.
  local model <close> = device:make_region("model")
  local x <close> = model:allocate(4 * MiB)
  expect.equal(model:name(), "model")
  expect.equal(model:stats().bytes, 4 * MiB)
  expect.equal(model:stats().resident_bytes, 0)
  expect.equal(first_byte(x), 0)
  s:fill(x, 7)
  expect.equal(model:evict():get(), 4 * MiB)
  local paging = device:stats().paging
  expect.equal(paging[device:place() == "cpu" and "spilled_bytes" or "host_bytes"], 4 * MiB)
  model:restore { timeout = 60 }:get()
  expect.equal(device:stats().paging.mapped_bytes, 4 * MiB)
  expect.equal(first_byte(x), 7)
  model:hold("read"):get():drop()
  expect.equal(model:evict():get(), 4 * MiB)
  local stats = model:stats()
  expect.equal(stats.saved_bytes, 4 * MiB)
  expect.equal(stats.loaded_bytes, 4 * MiB)
  expect.equal(stats.evicted_bytes, 8 * MiB)
  expect.equal(stats.evictions, 2)

  local held <close> = model:hold { timeout = 60 }:get()
  expect.equal(model:evict():get(), 0)
end

do -- The lower priority goes first, and the list says for whom.
  local low <close> = device:make_region("low", { priority = -1 })
  local high <close> = device:make_region("high", { priority = 1 })
  local new <close> = device:make_region("new")
  local a <close>, b, c = high:allocate(6 * MiB), low:allocate(6 * MiB), new:allocate(6 * MiB)
  for _, each in ipairs { a, b, c } do s:fill(each, 1):sync():get() end
  local last = table.remove(device:evictions())
  expect.equal(last.region, "low")
  expect.equal(last.bytes, 6 * MiB)
  assert(last.forced_by:find('"new"') and math.abs(last.at - os.time()) < 600)
  b:drop()
  c:drop()
end

do -- A file is read at the first use, and must not change.
  local path = os.tmpname()
  local function write(text) assert(io.open(path, "wb")):write(text):close() end
  local model <close> = device:make_region("file")
  write("header, weights")
  local all <close> = model:load(path)
  local part <close> = model:load(path, { offset = 8, count = 6 })
  expect.equal(all:size(), 15)
  expect.equal(s:download(part):get(), "weight")
  expect.invalid(path, model.load, model, path, { offset = 8, count = 8 })
  expect.invalid("the path has a zero byte", model.load, model, path .. "\0")
  model:evict():get()
  write("cut")
  fails("contents_lost", path, s:download(part))
  os.remove(path)
  expect.invalid(path, model.load, model, path)
end

do -- What was discarded fails until it is overwritten.
  local scratch <close> = device:make_region("scratch", { on_eviction = "discard" })
  local x <close> = scratch:allocate(MiB)
  s:fill(x, 1)
  scratch:evict():get()
  fails("contents_lost", "scratch", s:download(x))
  fails("contents_lost", "scratch", scratch:hold())
  scratch:hold("overwrite"):get():drop()
  s:fill(x, 2)
  expect.equal(first_byte(x), 2)
end

do
  local tenant <close> = device:make_budget("tenant", 4 * MiB)
  local model <close> = device:make_region("charged", { budget = tenant })
  local x <close> = model:allocate(6 * MiB)
  fails("over_budget", "tenant", s:fill(x, 1):sync())
end

do -- An access to a region is one to each of its buffers.
  local model <close> = device:make_region("whole")
  local x <close> = model:allocate(2 * MiB)
  local y <close> = model:allocate(2 * MiB)
  s:hold(troupe.read(model)):release()
  s:sync():get()
  expect.equal(model:stats().resident_bytes, 4 * MiB)

  local hold <close> = s:hold(troupe.write(model))
  local read, evicted = other:download(y), model:evict()
  fails("deadlock", "holds a stream", read)
  fails("deadlock", "holds a stream", evicted)
  hold:release()
  expect.equal(evicted:get(), 4 * MiB)
  expect.equal(#read:get(), 2 * MiB)

  if device:place() == "cpu" then
    model:evict():get()
    local out <close> = s:allocate(8)
    s:submit("iota", out, troupe.read(model)):sync():get()
    expect.equal(model:stats().resident_bytes, 4 * MiB)
  end
end

do -- A residency keeps others waiting until it is dropped.
  local first <close> = device:make_region("first")
  local second <close> = device:make_region("second")
  local x <close> = first:allocate(10 * MiB)
  local y <close> = second:allocate(10 * MiB)
  local held <close> = first:hold():get()
  fails("timed_out", "", second:restore { timeout = 0.01 })
  local restored, filled = second:restore(), s:fill(y, 3):sync()
  assert(not restored:ready() and not filled:ready())
  held:drop()
  restored:get()
  filled:get()
end

local model = device:make_region("arguments")
expect.invalid('must be "save" or "discard"', device.make_region, device, "", { on_eviction = "keep" })
expect.invalid("budget must be a budget", device.make_region, device, "", { budget = model })
expect.invalid('the mode must be "read"', model.hold, model, "use")
expect.invalid("is not one of the options", model.restore, model, { budget = 1 })
expect.invalid("must be a buffer, a range or a region", troupe.read, s)
expect.invalid("argument 1 must be an access, not a region", s.hold, s, model)
local stale = troupe.use(model)
model:drop()
expect.invalid("the region of argument 1 was dropped at", s.hold, s, stale)
