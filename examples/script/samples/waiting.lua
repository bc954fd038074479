-- When memory is short, requests wait in a queue: by priority, and then in order.

troupe.configure { limit = "16MiB" }
local device = troupe.device()
local stream = device:make_stream()
local hog = stream:allocate("12MiB")

local ok, why = pcall(stream.allocate, stream, "12MiB")
assert(not ok and why.code == "out_of_memory")

local impatient = stream:async_allocate("12MiB", { timeout = 0.01 })
ok, why = pcall(impatient.get, impatient)
assert(not ok and why.code == "timed_out")
print(why)

local withdrawn = stream:async_allocate("12MiB", { priority = 9 })
assert(withdrawn:cancel())

local served = {}
local function customer(name, priority)
  local buffer <close> = stream:async_allocate("12MiB", { priority = priority }):get()
  table.insert(served, name)
end
troupe.spawn(customer, "early", 0)
local last = troupe.spawn(customer, "late", 0)
troupe.spawn(customer, "urgent", 1)
coroutine.yield() -- They join the queue.
assert(device:stats().waiters == 3)

-- A request that is tried once goes behind them, so its answer shows that they are in place.
local probe = stream:async_allocate("12MiB", { timeout = 0 })
assert(not pcall(probe.get, probe))

hog:drop()
last:get()
assert(table.concat(served, " ") == "urgent early late")
print("Served: " .. table.concat(served, ", "))
