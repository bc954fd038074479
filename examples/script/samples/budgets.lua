-- A tenant at its limit holds up nobody else, and a reservation sets bytes aside for later.

troupe.configure { limit = "32MiB" }
local MiB = 1 << 20
local device = troupe.device()
local stream = device:make_stream()
local chat, batch = device:make_budget("chat", "25%"), device:make_budget("batch", "50%")

local history = stream:allocate(8 * MiB, chat)
local ok, why = pcall(stream.allocate, stream, MiB, chat)
assert(not ok and why.code == "over_budget")
print(why)

local more_chat = stream:async_allocate(MiB, { budget = chat })
do
  local admitted <close> = batch:reserve(10 * MiB, { timeout = 60 }):get()
  local input <close> = stream:allocate(4 * MiB, admitted)
  assert(batch:stats().used_bytes == 10 * MiB)
  assert(admitted:stats().used_bytes == 4 * MiB)
  assert(not more_chat:ready())
  print("batch was admitted while chat waited.")
end

history:drop()
assert(more_chat:get():size() == MiB)
