-- Requests of unknown length reserve what they need now, and grow. When none can, one gives way.

troupe.configure { limit = "32MiB" }
local MiB = 1 << 20
local device = troupe.device()
local stream = device:make_stream()
local chat = device:make_budget("chat", 12 * MiB)

-- Holds one more block at each step. Returns false if it had to start again.
local function attempt(steps, priority)
  local room <close> = chat:reserve(2 * MiB, { priority = priority }):get()
  local blocks = {}
  local grown, why = pcall(function()
    for step = 1, steps do
      room:resize(step * 2 * MiB):get()
      blocks[step] = stream:allocate(2 * MiB, room)
      coroutine.yield()
    end
  end)
  for _, block in ipairs(blocks) do block:drop() end
  if not grown and why.code ~= "preempted" then error(why) end
  return grown
end

local function request(name, steps, priority)
  local restarts = 0
  while not attempt(steps, priority) do restarts = restarts + 1 end
  print(("%s has finished. Restarts: %d"):format(name, restarts))
  return restarts
end

-- Each fits alone, but together they would need 20 MiB.
local word = device:pressure()
local urgent = troupe.spawn(request, "urgent", 5, 1)
local patient = troupe.spawn(request, "patient", 5, 0)

local pressure = word:get()
assert(pressure.over_budget and pressure.budget:name() == "chat")
print(("chat is %d MiB short."):format(pressure.bytes_short // MiB))

assert(urgent:get() == 0)
assert(patient:get() >= 1)
