-- A handle ends by `drop`, `<close>` or collection, and is then an error to use.

local expect = dofile("expect.lua")
troupe.configure { limit = "16MiB" }
local cpu = troupe.device("cpu")
local s = cpu:make_stream()
local function live() return cpu:stats().live_bytes end

local x = s:allocate(256)
local part = x:range(0, 8)
x:drop()
x:drop()
expect.equal(live(), 0)
expect.invalid("the buffer was dropped at", x.size, x)
expect.invalid("lifetime_test.lua:11", s.fill, s, part, 0)

do
  local closed <close> = s:allocate(256)
  expect.equal(live(), 256)
end
expect.equal(live(), 0)

-- A range keeps its buffer from the collector.
part = s:allocate(256):range(0, 1)
collectgarbage()
expect.equal(live(), 256)
part = nil
collectgarbage()
expect.equal(live(), 0)

-- Garbage never keeps a request out.
for _ = 1, 4 do s:allocate("12MiB") end
for _ = 1, 2 do s:async_allocate("12MiB"):get() end
collectgarbage()

do -- A dropped future withdraws its request, and wakes whoever waits for it.
  local hog <close> = s:allocate("12MiB")
  local request = s:async_allocate("12MiB")
  local waiter = troupe.spawn(expect.invalid, "the future was dropped", request.get, request)
  coroutine.yield()
  request:drop()
  expect.equal(cpu:stats().waiters, 0)
  waiter:get()
end

local gone, tenant = cpu:make_stream(), cpu:make_budget("tenant", 256)
gone:drop()
tenant:drop()
expect.invalid("the stream was dropped", gone.sync, gone)
expect.invalid("the budget was dropped", s.allocate, s, 1, tenant)

-- A finalizer can bring back handles that have been finalized.
local back
setmetatable({ s:allocate(256), cpu:make_stream(), s:sync(), troupe.spawn(type, 1) },
  { __gc = function(all) back = all end })
coroutine.yield()
collectgarbage()
expect.invalid("was collected", s.fill, s, back[1], 0)
expect.invalid("was collected", back[2].hold, back[2])
expect.invalid("was collected", back[3].get, back[3])
expect.invalid("was collected", back[4].get, back[4])
back[1]:drop()

-- Script code that runs in the middle of a call can drop that call's own handles.
local doomed = cpu:make_stream()
local options = setmetatable({}, { __index = function() doomed:drop() end })
expect.equal(doomed:async_allocate(256, options):get():size(), 256)

-- The last finalizers run while Lua closes.
LAST = setmetatable({}, {
  __gc = function()
    local ok, why = pcall(s.hold, s)
    assert(not ok and why:find("the script has ended"))
  end
})
